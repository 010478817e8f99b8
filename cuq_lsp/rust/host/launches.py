"""The launch sites of cuda-oxide kernels in the host code of their crate."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import eq, ge, gt, le, lt, ne

from tree_sitter import Node

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Const, Expr
from cuq_lsp.rust.host.bindings import Scopes, ancestors
from cuq_lsp.rust.host.callers import Call, CallChain, Callers
from cuq_lsp.rust.host.evaluator import Evaluator
from cuq_lsp.rust.host.pointers import Pointers
from cuq_lsp.rust.host.symbols import Symbols
from cuq_lsp.rust.host.values import DevicePointer, TensorMap, Value
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.model import BYTES, HostValues, StatedLaunch
from cuq_lsp.rust.syntax import Syntax, operands

_WORD = re.compile(rb"\w+")
_LAUNCHER = re.compile(r"(?:prepare_)?(\w+?)(?:_async|_owned|_unchecked|_for)*")
_COMPARISONS = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_MACROS = ("cuda_launch", "cuda_launch_async")


@dataclass(frozen=True)
class _Call:
    """With no expressions, it is a mention that may be a launch but cannot be read."""

    leading: tuple[Node, ...] = ()  # one of them is the configuration
    arguments: tuple[Node, ...] = ()
    # A method such as `Iterator::map` may share a kernel's name, but a launcher takes a configuration.
    is_doubtful: bool = False
    checks_contract: bool = False
    is_cooperative: bool = False


def find_launches(arities: Mapping[str, int], index: SourceIndex) -> dict[str, list[StatedLaunch]]:
    """For the kernels with these names and numbers of parameters."""
    scopes = Scopes(is_launcher=lambda method: _kernel_named(method, arities) is not None)
    callers, pointers = Callers(index, scopes), Pointers(index, scopes)
    launches: dict[str, list[StatedLaunch]] = defaultdict(list)
    prepared: dict[str, list[StatedLaunch]] = defaultdict(list)
    for syntax in map(index.syntax, index.files):
        for name, node in _mentions(arities, syntax):
            if path := pointers.launcher_at(node, syntax):
                calls = pointers.calls_of(path, syntax)
                reached = _through_pointer(calls, arities[name], index, scopes, callers)
                unread = _evaluated(_Call(), syntax.span(node), syntax, index, scopes, {})
                launches[name] += [each for each in reached or [unread] if each not in launches[name]]
            elif call := _call_at(node, syntax, arities[name]):
                found = dict.fromkeys(
                    _evaluated(call, syntax.span(node), syntax, index, scopes, chain)
                    for chain in callers.chains_to(node, syntax)
                    if _may_reach(node, syntax, index, scopes, chain)
                )
                is_prepared = syntax.text(node) != name and syntax.text(node).startswith("prepare_")
                if is_prepared or any(any(each.values.sizes) for each in found) or not call.is_doubtful:
                    (prepared if is_prepared else launches)[name] += found
    for name, shapes in prepared.items():
        launches[name] = [
            each for launch in launches[name] for each in _as_prepared(launch, shapes)
        ] or shapes
    return launches


def _may_reach(site: Node, syntax: Syntax, index: SourceIndex, scopes: Scopes, chain: CallChain) -> bool:
    """False if, with these callers, an `if` around it compares two constants and goes the other way."""
    symbols = Symbols()
    evaluator = Evaluator(index, scopes, symbols, chain)
    for inner, outer in pairwise([site, *ancestors(site, syntax)] if chain else []):
        test = outer.child_by_field_name("condition") if outer.type == "if_expression" else None
        if test and test != inner and (compare := _COMPARISONS.get(syntax.field(test, "operator"))):
            left, right = (symbols.number(evaluator.evaluate(each, syntax)) for each in operands(test))
            is_taken = inner.type != "else_clause"
            if (
                isinstance(left, Const)
                and isinstance(right, Const)
                and compare(left.value, right.value) != is_taken
            ):
                return False
    return True


def _through_pointer(
    calls: list[Call], arity: int, index: SourceIndex, scopes: Scopes, callers: Callers
) -> list[StatedLaunch]:
    """Each takes a module, a stream and a configuration first.

    Some may be meant for another kernel of the same table, so they count only if they agree on the block.
    """
    found: list[StatedLaunch] = []
    for each in calls:
        given, span = tuple(each.arguments), each.syntax.span(each.node.children[0])
        call = _Call(given[2:3], given[3:]) if len(given) == arity + 3 else _Call()
        chains = callers.chains_to(each.node, each.syntax)
        found += (_evaluated(call, span, each.syntax, index, scopes, chain) for chain in chains)
    return list(dict.fromkeys(found)) if len({each.block for each in found}) == 1 else []


def _as_prepared(launch: StatedLaunch, shapes: list[StatedLaunch]) -> list[StatedLaunch]:
    """A launch whose configuration cannot be followed has one of those that the crate prepares."""
    if any(launch.values.sizes):
        return [launch]
    return [replace(launch, block=shape.block, grid=shape.grid) for shape in shapes]


def _kernel_named(word: str, names: Collection[str]) -> str | None:
    launcher = None if word in names else _LAUNCHER.fullmatch(word)
    name = launcher[1] if launcher else word
    return name if name in names else None


def _mentions(names: Collection[str], syntax: Syntax) -> Iterator[tuple[str, Node]]:
    for word in _WORD.finditer(syntax.source):
        if name := _kernel_named(word[0].decode(), names):
            node = syntax.root.descendant_for_byte_range(*word.span())
            if node is not None and node.byte_range == word.span():
                yield name, node


def _call_at(mention: Node, syntax: Syntax, arity: int) -> _Call | None:
    parent = mention.parent
    assert parent is not None
    if mention.type == "string_content":
        call = _ancestor(mention, ("string_literal", "arguments", "call_expression"))
        return _Call() if call and syntax.field(call, "function").endswith("load_function") else None
    if mention.type == "field_identifier":
        call = _ancestor(mention, ("field_expression", "call_expression")) or _ancestor(
            mention, ("field_expression", "generic_function", "call_expression")
        )
        given = tuple(operands(call.child_by_field_name("arguments"))) if call else ()
        leading = len(given) - arity
        passes_all = leading in (1, 2) and not syntax.text(mention).startswith("prepare_")
        arguments, is_checked = (
            given[leading:] if passes_all else (),
            "_unchecked" not in syntax.text(mention),
        )
        return _Call(given[:2], arguments, len(given) < 2, is_checked) if given else None
    if mention.type == "identifier" and parent.type == "token_tree":
        return _in_macro(mention, syntax, arity)
    return None


def _in_macro(mention: Node, syntax: Syntax, arity: int) -> _Call | None:
    tokens = mention.parent
    while tokens is not None and tokens.parent is not None and tokens.parent.type == "token_tree":
        tokens = tokens.parent
    if tokens is None or tokens.parent is None or tokens.parent.type == "attribute":
        return None
    if syntax.field(tokens.parent, "macro").rpartition("::")[2] not in _MACROS:
        return _Call()
    fields = {syntax.text(entry[0]): entry[2:] for entry in _entries(tokens) if len(entry) > 2}
    if mention not in fields.get("kernel", ()):
        return None
    config, listed = (
        syntax.expression(fields[name][0], fields[name][-1]) if name in fields else None
        for name in ("config", "args")
    )
    arguments = [_without_slice(each, syntax) for each in operands(listed)]
    return _Call(
        (config,) if config else (),
        tuple(arguments) if len(arguments) == arity else (),
        is_cooperative=[syntax.text(token) for token in fields.get("cooperative", ())] == ["true"],
    )


def _without_slice(argument: Node, syntax: Syntax) -> Node:
    inner = operands(argument.child_by_field_name("arguments"))
    return inner[0] if inner and syntax.field(argument, "function") in ("slice", "slice_mut") else argument


def _entries(tokens: Node) -> list[list[Node]]:
    """The `name: value` entries between a macro's brackets."""
    entries: list[list[Node]] = [[]]
    for token in tokens.children[1:-1]:
        if token.type == ",":
            entries.append([])
        elif not token.is_extra:
            entries[-1].append(token)
    return entries


def _ancestor(node: Node, kinds: tuple[str, ...]) -> Node | None:
    for kind in kinds:
        if node.parent is None or node.parent.type != kind:
            return None
        node = node.parent
    return node


def _evaluated(
    call: _Call, span: Span, syntax: Syntax, index: SourceIndex, scopes: Scopes, chain: CallChain
) -> StatedLaunch:
    symbols = Symbols()
    evaluator = Evaluator(index, scopes, symbols, chain)
    leading = (evaluator.evaluate(node, syntax) for node in reversed(call.leading))
    config = next((value for value in leading if isinstance(value, dict) and "block_dim" in value), {})
    extents = (config.get(name) for name in ("block_dim", "grid_dim"))
    sizes = tuple(
        symbols.number(extent.get(axis)) if isinstance(extent, dict) else None
        for extent in extents
        for axis in "012"
    )
    arguments, boxes = [], []
    for value in (evaluator.evaluate(node, syntax) for node in call.arguments):
        arguments.append(tuple(_numbers(value, symbols)))
        boxes.append(value.box if isinstance(value, TensorMap) else None)
    shared_bytes = symbols.number(config.get("shared_mem_bytes"))
    values = HostValues(
        symbols.all,
        sizes,
        tuple(arguments),
        shared_bytes,
        call.checks_contract,
        call.is_cooperative,
        tuple(boxes),
    )
    return StatedLaunch(_constants(sizes[:3]), _constants(sizes[3:]), span, values)


def _numbers(value: Value, symbols: Symbols) -> Iterator[tuple[str, Expr]]:
    """What is not known may be a number or a buffer. The kernel's parameter will tell."""
    if isinstance(value, dict):
        for field, part in value.items():
            yield from ((f".{field}{suffix}", expr) for suffix, expr in _numbers(part, symbols))
    elif isinstance(value, DevicePointer):
        yield BYTES, value.bytes
    else:
        found = {"": symbols.number(value), ".len()": symbols.length(value)}
        yield from ((suffix, expr) for suffix, expr in found.items() if expr)


def _constants(sizes: tuple[Expr | None, ...]) -> tuple[int | None, int | None, int | None]:
    x, y, z = (size.value if isinstance(size, Const) and 0 < size.value < 2**32 else None for size in sizes)
    return x, y, z
