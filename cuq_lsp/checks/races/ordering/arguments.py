"""Where an `Ordering` is written: at the operation, at a call that passes it on, or in a constant."""

from collections.abc import Iterator

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.lower.backend import ORDERINGS
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.imports import import_of, visible_imports
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.repair.source.patch import Patch, renamed
from cuq_lsp.repair.source.snippets import ATOMIC

_PATHS = ("identifier", "scoped_identifier")
_LONGEST_CHAIN = 8  # of constants defined by other constants


def ordering_source(context: KernelContext, use: OrderingUse) -> Span | None:
    """A constant is blamed unless operations that need different orderings share it."""
    if use.span is None:
        return None
    literal = _literal(context, context.node(use.span))
    return literal.span if literal and not _is_shared(context, literal) else use.span


def ordering_edits(
    context: KernelContext, site: int, use: OrderingUse, name: str, on_failure: bool = False
) -> Iterator[Patch]:
    """At the literal, and failing that at the operation's own argument."""
    if use.span is None:
        return
    written = context.node(use.span)
    literal = _literal(context, written)
    if literal and not _is_shared(context, literal):
        yield renamed(literal, name)
    argument = _argument(context, site, on_failure)
    if argument and argument != literal:
        writer = context.writer(argument)
        types = [each.path for each in visible_imports(argument) if each.path[-1].endswith("Ordering")]
        yield writer.patch(
            argument.replaced(writer.ordering(name, types[0] if types else (*ATOMIC, "Ordering")))
        )


def ordering_argument(
    context: KernelContext, site: int, known: OrderingUse | None, on_failure: bool
) -> OrderingUse | None:
    """Finds the ordering in the user's call, where lowering could not say which expression it is."""
    for frame in context.frames(site):
        call = context.node(frame).around("call_expression")
        listed = call and call.field("arguments")
        literals = [
            (each, found)
            for each in (listed.children if listed else ())
            if (found := _literal(context, each))
        ]
        if literals:
            argument, literal = literals[-1 if on_failure else 0]
            return OrderingUse(_variant(literal), argument.span)
        if known is None:
            break
    passed = _argument(context, site, on_failure)
    return OrderingUse(known.name, passed.span) if known and passed else None


def _argument(context: KernelContext, site: int, on_failure: bool) -> SyntaxNode | None:
    """Orderings come last in the atomic methods of `core` and cuda-oxide."""
    origin = context.lowered.origins[site]
    count = len(origin.orderings)
    call = context.node(context.span(site)).around("call_expression")
    listed = call and call.field("arguments")
    callee = call and call.field("function")
    is_own_call = callee is not None and origin.operation in callee.text.rpartition(".")[2]
    if not listed or not is_own_call or not 0 < count <= len(listed.children):
        return None
    return listed.children[on_failure - count]


def _variant(path: SyntaxNode) -> str:
    imported = import_of(path) if path.kind == "identifier" else None
    return imported.path[-1] if imported else path.text.rpartition("::")[2].strip()


def _literal(context: KernelContext, expression: SyntaxNode) -> SyntaxNode | None:
    """The path that names a variant, following constants."""
    path: SyntaxNode | None = expression
    for _ in range(_LONGEST_CHAIN):
        if path is None or path.kind not in _PATHS:
            break
        if _variant(path) in ORDERINGS:
            return path
        declared = context.compiled.index.value(path.text.removeprefix("Self::"))
        if declared is None or not context.is_editable(declared.span):
            break
        span = declared.span
        end = Span(span.file, span.end_line, span.end_column - 1, span.end_line, span.end_column)
        item = context.node(end).around("const_item")
        path = item and item.field("value")
    return None


def _is_shared(context: KernelContext, literal: SyntaxNode) -> bool:
    """Whether it serves operations that accept different orderings."""
    roles = set()
    for origin in set(context.lowered.origins.values()):
        for use, position in {use: position for position, use in enumerate(origin.orderings)}.items():
            found = use.span and context.is_editable(use.span) and _literal(context, context.node(use.span))
            if found and found.span == literal.span:
                roles.add("load" if position else origin.operation)
    return len(roles) > 1
