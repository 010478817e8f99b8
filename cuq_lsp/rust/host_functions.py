"""Keeps rustc from inlining the standard library into host functions, which would be most of a save.

A wrong guess costs only speed or precision: the attribute changes no function's meaning.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tree_sitter import Node

from cuq_lsp.base.graphs import reachable
from cuq_lsp.rust.recent import keep_recent
from cuq_lsp.rust.syntax import COMMENTS, Syntax, parse

_FEATURE = "optimize_attribute"
FLAG = f"-Zcrate-attr=feature({_FEATURE})"
_ATTRIBUTE = b" #[optimize(none)]"
_WORD = re.compile(rb"//.*|(\w+)")  # a comment gives an empty word
_LINE_END = re.compile(rb"[ \t]*(?:\n|//)")
_KERNEL_MARK = re.compile(rb"#\[[^\]]*\bkernel\b")
_INNER_DOCS = (b"//!", b"/*!")


@dataclass(frozen=True)
class _Function:
    name: bytes
    words: frozenset[bytes]
    place: int  # at the end of an earlier line, where an attribute moves no code


def can_be_marked(sources: Mapping[str, str]) -> bool:
    """A feature may be enabled only once."""
    return not any(_FEATURE in text for text in sources.values())


def unoptimised(sources: Mapping[str, str]) -> dict[str, str]:
    """The files that have functions which nothing names but other such functions. Compile with `FLAG`."""
    read = {path: _read(path, text) for path, text in sources.items()}
    named_by = defaultdict[bytes, set[bytes]](set)
    for functions, _ in read.values():
        for each in functions:
            named_by[each.name] |= each.words
    roots = {word for _, other_words in read.values() for word in other_words & named_by.keys()}
    used = set(reachable(roots, lambda name: named_by[name] & named_by.keys()))
    marked = {}
    for path, (functions, _) in read.items():
        if places := [each.place for each in functions if each.name not in used]:
            source = sources[path].encode("utf-8", "replace")
            pieces = (source[start:end] for start, end in zip([0, *places], [*places, None], strict=True))
            marked[path] = _ATTRIBUTE.join(pieces).decode()
    return marked


@keep_recent(files=512)
def _read(path: str, text: str) -> tuple[list[_Function], frozenset[bytes]]:
    """Also the words outside those functions."""
    syntax = parse(path, text)
    functions, others, done = [], set(), 0
    for node, place in [] if syntax.root.has_error else _plain_functions(syntax.root, syntax):
        if not _KERNEL_MARK.search(syntax.source, *node.byte_range):
            words = frozenset(_WORD.findall(syntax.source, *node.byte_range))
            functions.append(_Function(syntax.field(node, "name").removeprefix("r#").encode(), words, place))
            others.update(_WORD.findall(syntax.source, done, node.start_byte))
            done = node.end_byte
    return functions, frozenset(others.union(_WORD.findall(syntax.source, done)))


def _plain_functions(container: Node, syntax: Syntax) -> Iterator[tuple[Node, int]]:
    """Those without an attribute. A trait's methods are left out, since they are called unnamed."""
    before: Node | None = None
    for node in container.children:
        if node.type in COMMENTS:
            before = None if syntax.source.startswith(_INNER_DOCS, node.start_byte) else before
            continue
        if not (before and before.type == "attribute_item"):
            body = node.child_by_field_name("body")
            if node.type == "function_item" and before and _LINE_END.match(syntax.source, before.end_byte):
                yield node, before.end_byte
            elif body and node.type in ("mod_item", "impl_item") and not node.child_by_field_name("trait"):
                yield from _plain_functions(body, syntax)
        before = node
