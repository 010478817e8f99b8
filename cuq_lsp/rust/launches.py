"""The launch sites of cuda-oxide kernels in the host code of their crate."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from tree_sitter import Node

from cuq_lsp.rust.constants import Constant, evaluate
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import StatedLaunch
from cuq_lsp.rust.syntax import Syntax, operands

_WORD = re.compile(rb"\w+")
_LAUNCHER = re.compile(r"(?:prepare_)?(\w+?)(?:_async|_owned|_unchecked|_for)*")
_MACROS = ("cuda_launch", "cuda_launch_async")


def find_launches(names: Collection[str], index: SourceIndex) -> dict[str, list[StatedLaunch]]:
    """A mention that may be a launch but cannot be read counts as a launch of unknown shape."""
    launches = defaultdict(list)
    for syntax in map(index.syntax, index.files):
        prepared = {word for word in _WORD.findall(syntax.source) if word.startswith(b"prepare_")}
        for name, node in _mentions(names, syntax):
            config = _config_at(node, syntax, index)
            uses_prepared = f"prepare_{name}".encode() in prepared and not syntax.text(node).startswith(
                "prepare_"
            )
            if config is not None and (config or not uses_prepared):
                block, grid = _extents(config.get("block_dim")), _extents(config.get("grid_dim"))
                launches[name].append(StatedLaunch(block, grid, syntax.span(node)))
    return launches


def _mentions(names: Collection[str], syntax: Syntax) -> Iterator[tuple[str, Node]]:
    for word in _WORD.finditer(syntax.source):
        text = word[0].decode()
        launcher = None if text in names else _LAUNCHER.fullmatch(text)
        name = launcher[1] if launcher else text
        if name in names:
            node = syntax.root.descendant_for_byte_range(*word.span())
            if node is not None and node.byte_range == word.span():
                yield name, node


def _config_at(mention: Node, syntax: Syntax, index: SourceIndex) -> dict[str, Constant] | None:
    """None if this is no launch, and empty if it is one of unknown shape."""
    parent = mention.parent
    assert parent is not None
    if mention.type == "string_content":
        call = _ancestor(mention, ("string_literal", "arguments", "call_expression"))
        return {} if call and syntax.field(call, "function").endswith("load_function") else None
    if mention.type == "field_identifier":
        call = _ancestor(mention, ("field_expression", "call_expression")) or _ancestor(
            mention, ("field_expression", "generic_function", "call_expression")
        )
        arguments = operands(call.child_by_field_name("arguments")) if call else []
        config = _first_config(arguments[:2], syntax, index)
        # A method such as `Iterator::map` may share a kernel's name, but a launcher takes more.
        return (
            config if config or len(arguments) >= 2 or syntax.text(mention).startswith("prepare_") else None
        )
    if mention.type == "identifier" and parent.type == "token_tree":
        return _in_macro(mention, syntax, index)
    return None


def _in_macro(mention: Node, syntax: Syntax, index: SourceIndex) -> dict[str, Constant] | None:
    tokens = mention.parent
    while tokens is not None and tokens.parent is not None and tokens.parent.type == "token_tree":
        tokens = tokens.parent
    if tokens is None or tokens.parent is None or tokens.parent.type == "attribute":
        return None
    if syntax.field(tokens.parent, "macro").rpartition("::")[2] not in _MACROS:
        return {}
    fields = {syntax.text(entry[0]): entry[2:] for entry in _entries(tokens) if len(entry) > 2}
    if mention not in fields.get("kernel", ()):
        return None
    if "config" not in fields:
        return {}
    expression = syntax.expression(fields["config"][0], fields["config"][-1])
    value = expression and evaluate(expression, syntax, index, outside=tokens)
    return value if isinstance(value, dict) else {}


def _entries(tokens: Node) -> list[list[Node]]:
    """The `name: value` entries between a macro's brackets."""
    entries: list[list[Node]] = [[]]
    for token in tokens.children[1:-1]:
        if token.type == ",":
            entries.append([])
        elif not token.is_extra:
            entries[-1].append(token)
    return entries


def _first_config(arguments: list[Node], syntax: Syntax, index: SourceIndex) -> dict[str, Constant]:
    values = (evaluate(argument, syntax, index) for argument in arguments)
    return next((value for value in values if isinstance(value, dict) and "block_dim" in value), {})


def _ancestor(node: Node, kinds: tuple[str, ...]) -> Node | None:
    for kind in kinds:
        if node.parent is None or node.parent.type != kind:
            return None
        node = node.parent
    return node


def _extents(value: Constant) -> tuple[int | None, int | None, int | None]:
    given = value if isinstance(value, tuple) and len(value) == 3 else (None, None, None)
    x, y, z = (extent if isinstance(extent, int) and extent > 0 else None for extent in given)
    return x, y, z
