"""Replaces `place += amount`, which threads run on the same cell, by an atomic addition."""

from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.checks.races.ordering.guarantees import strength
from cuq_lsp.kernel.expr import INDEX_GEOMETRIES, Geometry
from cuq_lsp.kernel.naming import cell_shape
from cuq_lsp.kernel.origin import Shape
from cuq_lsp.kernel.stmt import Store
from cuq_lsp.kernel.uniformity import IndexDependence
from cuq_lsp.kernel.walk import access_of
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.repair.source.snippets import ATOMIC, SnippetWriter
from cuq_lsp.report.findings import Fix
from cuq_lsp.rust.model import Dialect
from cuq_lsp.search.witness import Witness

_OXIDE_ATOMIC = ("cuda_device", "atomic")


def atomic_adds(context: KernelContext, witness: Witness) -> Iterator[Fix]:
    events = [witness.events[position] for position in witness.culprits]
    stmts = [context.statements[event.site] for event in events]
    store = next((stmt for stmt in stmts if isinstance(stmt, Store)), None)
    if store is None or any(access_of(stmt) != store.access for stmt in stmts) or store.access.strong:
        return
    statement = next(iter(context.node(context.span(store.site)).statements()), None)
    if statement is None or not all(statement.span.contains(context.span(event.site)) for event in events):
        return
    shape = cell_shape(
        context.lowered.buffer_origins[store.access.buffer], events[0].offset, store.access.width
    )
    preferred = not _is_computed(context, witness, store) and not _is_guarded(context, witness)
    for update in statement.within("compound_assignment_expr", "assignment_expression"):
        if addition := _addition(update):
            for name in _type_names(shape, store.access.width):
                writer = context.writer(update)
                call = _call(writer, name, _pointer(addition[0]), addition[1].text)
                ending = "" if update.parent and update.parent.kind == "expression_statement" else ";"
                if fix := writer.patch(update.replaced(call + ending)).as_fix("Use atomic add"):
                    yield replace(fix, preferred=preferred)


def _is_computed(context: KernelContext, witness: Witness, store: Store) -> bool:
    """Whether the address is computed from an index. That computation may then be the bug."""
    blocks = {witness.events[position].thread.block for position in witness.culprits}
    indices = INDEX_GEOMETRIES if len(blocks) > 1 else {Geometry.THREAD_IDX}
    return IndexDependence(context.lowered.kernel, indices, store.site).varies(store.access.offset)


def _is_guarded(context: KernelContext, witness: Witness) -> bool:
    """Whether a racing thread acquired first, as on taking a lock. That lock may then be the bug."""
    threads = {witness.events[position].thread for position in witness.culprits}
    sites = {event.site for event in witness.events[: max(witness.culprits)] if event.thread in threads}
    strengths = (strength(stmt) for site, stmt in context.statements.items() if site in sites)
    return any(strong and strong.order.acquires for strong in strengths)


def _addition(update: SyntaxNode) -> tuple[SyntaxNode, SyntaxNode] | None:
    """The place, and the amount added to it."""
    place, value, operator = (update.field(name) for name in ("left", "right", "operator"))
    if place is None or value is None or (operator and operator.text != "+="):
        return None
    if operator:
        return place, value
    left, right, operator = (value.field(name) for name in ("left", "right", "operator"))
    if left and right and operator and operator.text == "+" and place.text in (left.text, right.text):
        return place, right if left.text == place.text else left
    return None


def _type_names(shape: Shape, width: int) -> list[str]:
    letter = "f" if shape.is_float else "i" if shape.signed else "u"
    return [f"{letter}{8 * width}", *([f"{letter}size"] if width == 8 and not shape.is_float else [])]


def _pointer(place: SyntaxNode) -> str:
    is_dereference = place.kind == "unary_expression" and place.text.startswith("*")
    return place.children[0].text if is_dereference else f"&raw mut {place.text}"


def _call(writer: SnippetWriter, kind: str, pointer: str, amount: str) -> str:
    dialect = writer.compiled.backend.dialect
    if dialect is Dialect.RUST_CUDA:
        function = writer.name(("cuda_std", "atomic", "mid", f"atomic_fetch_add_{kind}_device"))
        return writer.unsafely(f"{function}({pointer}, {writer.ordering('Relaxed')}, {amount})")
    if dialect is Dialect.OXIDE:
        atomic = writer.name((*_OXIDE_ATOMIC, f"DeviceAtomic{kind.capitalize()}"))
        relaxed = writer.ordering("Relaxed", (*_OXIDE_ATOMIC, "AtomicOrdering"))
    elif kind.startswith("f"):
        operands = f"in(reg64) {pointer} as *mut {kind}, in(reg{kind[1:]}) {amount}"
        return writer.asm(f'"red.add.{kind} [{{}}], {{}};", {operands}').removesuffix(";")
    else:
        atomic, relaxed = writer.name((*ATOMIC, f"Atomic{kind.capitalize()}")), writer.ordering("Relaxed")
    return writer.unsafely(f"{atomic}::from_ptr({pointer}).fetch_add({amount}, {relaxed})")
