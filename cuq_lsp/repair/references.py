"""Plain data that threads pass to each other through a `&` or `&mut` parameter.

Stock rustc assumes that nobody else touches such data, so it keeps loads across barriers and drops stores.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import Collective, Fence, Load, Meet, Order, Stmt, Store, Strong, Update
from cuq_lsp.kernel.walk import access_of, rewrite, statements
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.scene import Scene
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.repair.source.piece import Piece
from cuq_lsp.report.findings import Code, Fix, Related
from cuq_lsp.rust.model import Dialect
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Found, Ignore
from cuq_lsp.search.run import run
from cuq_lsp.search.witness import Act, Event


def reference_hazards(scene: Scene, budget: Budget) -> Iterator[Cause]:
    for buffer, unordered in suspect_references(scene):
        origin = scene.lowered.buffer_origins[buffer]
        if pair := _hand_over(scene, unordered, buffer, budget):
            message = (
                f"threads pass data to each other through `{origin.name}`, but rustc assumes that a "
                "reference is not changed from elsewhere, and may reuse a load or drop a store"
            )
            remarks = "one thread accesses it here", "and another thread here"
            related = tuple(
                Related(scene.span(event.site), text) for event, text in zip(pair, remarks, strict=True)
            )
            parameter = next((each for each in scene.source.parameters if each.name == origin.name), None)
            span = parameter.span if parameter else origin.span or scene.source.name_span
            candidates = partial(_as_raw_pointer, scene.piece(span))
            yield Cause(Code.COMPILER_HAZARD, span, message, None, candidates, related, spoils_proof=True)


def suspect_references(scene: Scene) -> Iterator[tuple[int, Kernel]]:
    """Each such parameter that is written, with the kernel stripped of all that orders memory."""
    kernel = scene.lowered.kernel
    if scene.compiled.backend.dialect is not Dialect.STOCK or scene.source.plain:
        return
    written = {
        stmt.access.buffer
        for stmt in statements(kernel.body)
        if isinstance(stmt, Store) and not stmt.access.strong
    }
    suspects = [
        buffer for buffer in sorted(written) if scene.lowered.buffer_origins[buffer].assumed_exclusive
    ]
    unordered = replace(kernel, body=rewrite(kernel.body, _without_ordering)) if suspects else kernel
    if unordered != kernel:
        yield from ((buffer, unordered) for buffer in suspects)


def sharing_only(kernel: Kernel, buffer: int) -> Kernel:
    """Every other written buffer becomes each thread's own, so that only this one can have a race."""
    private = {stmt.access.buffer for stmt in statements(kernel.body) if isinstance(stmt, Store | Update)} - {
        buffer
    }
    return replace(
        kernel,
        buffers=tuple(
            replace(each, space=Space.LOCAL) if index in private else each
            for index, each in enumerate(kernel.buffers)
        ),
        initially=tuple(cell for cell in kernel.initially if cell.buffer not in private),
    )


def _without_ordering(stmt: Stmt) -> Iterator[Stmt]:
    if isinstance(stmt, Load | Store | Update) and (strong := stmt.access.strong):
        yield replace(stmt, access=replace(stmt.access, strong=Strong(Order.RELAXED, strong.scope)))
    elif not isinstance(stmt, Fence) and not (isinstance(stmt, Meet) and stmt.collective is Collective.SYNC):
        yield stmt


def _hand_over(scene: Scene, unordered: Kernel, buffer: int, budget: Budget) -> tuple[Event, Event] | None:
    """With all ordering gone a hand-over is a race, whose launch is then run on the real kernel."""
    accesses = {site: access_of(stmt) for site, stmt in scene.statements.items()}
    plain = {
        site for site, access in accesses.items() if access and access.buffer == buffer and not access.strong
    }
    outcome = find_violation(unordered, budget, ignore=Ignore(frozenset(accesses.keys() - plain)))
    if not isinstance(outcome, Found):
        return None
    real = run(scene.lowered.kernel, outcome.witness.launch)
    earlier: dict[int, list[Event]] = {}
    for event in real.events if real.witness is None else ():
        if event.site in plain and event.act in (Act.LOAD, Act.STORE):
            for other in earlier.setdefault(event.offset, []):
                if other.thread != event.thread and Act.STORE in (other.act, event.act):
                    return other, event
            earlier[event.offset].append(event)
    return None


def _as_raw_pointer(parameter: Piece) -> Iterator[Fix]:
    """A slice would lose its length, so only a reference to one value is changed."""
    name, kind, function = (
        parameter.field("pattern"),
        parameter.field("type"),
        parameter.around("function_item"),
    )
    body, pointee = function and function.field("body"), kind and kind.field("type")
    if not (name and kind and body and pointee) or (
        pointee.kind == "array_type" and not pointee.field("length")
    ):
        return iter(())
    edits = [kind.replaced(f"*mut {pointee.text}")]
    for use in body.within("identifier"):
        if (
            use.text == name.text
            and use.parent
            and use.parent.kind in ("field_expression", "index_expression")
        ):
            edits.append(use.replaced(f"(*{use.text})"))
    return fixes([("Use a raw pointer", Patch(tuple(edits)))])
