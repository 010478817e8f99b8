"""A gate that expects a constant number of arrivals fits only some blocks."""

from dataclasses import replace

from cuq_lsp.assume.preconditions import Preconditions, Size
from cuq_lsp.kernel.expr import BLOCK, Const
from cuq_lsp.kernel.origin import Lowered, refusal
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS
from cuq_lsp.kernel.simplify.numbering import renumbered
from cuq_lsp.kernel.stmt import Body, Open, Operate, Signal, Stmt
from cuq_lsp.kernel.uniformity import Uniformity
from cuq_lsp.kernel.walk import rewrite, statements

_UNSTATED = (
    "a count of arrivals in a block whose size is not stated (write `// cuq: block = 128`, with its size)"
)


def pin_counted_block(preconditions: Preconditions, lowered: Lowered) -> None:
    """Where every thread comes to a gate, its count is the block's size."""
    sizes, body = preconditions.sizes, lowered.kernel.body
    counts = _counts(body)
    is_flat = all(axis in sizes and sizes[axis].value == 1 for axis in BLOCK[1:])
    if not (counts and is_flat and preconditions.is_open(BLOCK[0])) or lowered.kernel.cluster > 1:
        return
    uniformity = Uniformity(lowered.kernel)
    signals = (each for each in _operations(body) if isinstance(each.operation, Signal))
    of_all = {_gate(each) for each in signals if not uniformity.dividers(each.site)}
    found = {count: each for each, count in counts.items() if _gate(each) in of_all}
    for count, stmt in found.items() if len(found) == 1 else ():
        if count <= MAX_BLOCK_THREADS and preconditions.allows(BLOCK[0], count):
            place = lowered.origins[stmt.site].frames[-1]
            preconditions.pin(BLOCK[0], Size(count, "inferred: the count of a barrier", place, inferred=True))


def with_stated_counts(lowered: Lowered, preconditions: Preconditions) -> Lowered:
    """In any other block the kernel would hang, and that would be no fault of its own."""
    counts, origins = _counts(lowered.kernel.body), dict(lowered.origins)
    if not counts or not preconditions.is_unsettled(BLOCK[0]):
        return lowered

    def judged(stmt: Stmt) -> Body:
        return (
            (refusal(origins, stmt.site, _UNSTATED), stmt)
            if isinstance(stmt, Operate) and stmt in counts
            else (stmt,)
        )

    kernel = replace(lowered.kernel, body=rewrite(lowered.kernel.body, judged))
    return renumbered(replace(lowered, kernel=kernel, origins=origins))


def _operations(body: Body) -> list[Operate]:
    return [stmt for stmt in statements(body) if isinstance(stmt, Operate)]


def _counts(body: Body) -> dict[Operate, int]:
    """Those above 1, of each `mbarrier.init` and each arrival at a named barrier."""
    found = {}
    for stmt in _operations(body):
        match stmt.operation, stmt.operands:
            case Open() | Signal(None), (_, _, Const(count), _) if count > 1:
                found[stmt] = count
    return found


def _gate(stmt: Operate) -> object:
    """An mbarrier is known by its buffer alone."""
    assert isinstance(stmt.operation, Open | Signal)
    return stmt.operands[1] if stmt.operation.buffer is None else stmt.operation.buffer
