"""Why there is no proof, in the user's terms, and where a search for a real violation should look."""

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Geometry, Param
from cuq_lsp.kernel.program import Extent, Launch, Thread, linear_index
from cuq_lsp.prove.arith.decide import Model, Undecided
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import Renaming
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.symbolic_state import ghost_key
from cuq_lsp.prove.phases.views import last_value
from cuq_lsp.search.outcome import Hint

_REASONS = {
    Purpose.INVARIANT: "could not follow the values in this loop",
    Purpose.UNIFORM_LOAD: "could not show that all threads load the same value from this memory",
    Purpose.MEMBERSHIP: "could not tell which lanes this mask names",
    Purpose.REGION: "could not show that each block or thread keeps to its own part of this memory",
    Purpose.AGREEMENT: "could not show that all threads reach this barrier together",
    Purpose.WRITER: "could not find a thread that writes this element before it is read",
    Purpose.SOURCE: "could not show that the lane that this shuffle reads takes part in it",
    Purpose.DISCARDED: "could not show that a value that may be undefined is discarded",
    Purpose.RETURN: "could not show that no thread returns while others go on to this barrier",
    Purpose.WHOLE_WARP: "could not show that a warp with matrix instructions has all its 32 lanes here",
    Purpose.APART_WITHIN: "could not show that no other thread of the block touches this memory meanwhile",
    Purpose.APART_ACROSS: "could not show that no thread of another block touches this memory",
}


def explain(context: ProofContext, goal: Goal, verdict: Model | Undecided) -> NoProof:
    reason, accesses = _REASONS[goal.purpose], goal.access_pair[:2] if goal.access_pair else ()
    if isinstance(verdict, Undecided):
        return NoProof(f"{reason} ({verdict.reason})", _site(goal), accesses=accesses)
    return NoProof(reason, _site(goal), (Counterexample(context, verdict).hint(goal),), accesses=accesses)


def _site(goal: Goal) -> int | None:
    """Of two accesses, a write is the better one to blame."""
    acting = [
        step.statement for step in goal.steps if isinstance(step.statement, s.Store | s.Update | s.Meet)
    ]
    return acting[0].site if acting else goal.loop


class Counterexample:
    """A model of a goal, read as a launch. Whatever it leaves open gets the least natural value."""

    def __init__(self, context: ProofContext, model: Model) -> None:
        self._context, self._values = context, model.values
        self._grid = self._extent(Geometry.GRID_DIM)
        self._block = self._extent(Geometry.BLOCK_DIM)
        arguments = (self._values.get(Param(index), 0) for index in range(len(context.kernel.params)))
        self.launch = Launch(self._grid, self._block, tuple(arguments))

    def hint(self, goal: Goal) -> Hint:
        pairs = self._context.pairs
        threads = [self.thread(pairs.first), self.thread(pairs.second)]
        loaded = {
            (thread, site): value
            for thread, side, step in zip(threads, (pairs.first, pairs.second), goal.steps, strict=False)
            for site, value in self._loaded(side, step).items()
        }
        return Hint(self.launch, tuple(threads[: max(1, len(goal.steps))]), loaded)

    def _loaded(self, side: Renaming, step: Description) -> dict[int, int]:
        loads = self._context.relevance.loads_of_constants()
        terms = {load.site: step.earlier.get(ghost_key(last_value(load.site))) for load in loads}
        return {site: self.value(side(term)) for site, term in terms.items() if term and term.head != 0}

    def thread(self, side: Renaming) -> Thread:
        def linear(geometry: Geometry, extent: Extent) -> int:
            x, y, z = (self.value(side(index)) for index in self._context.pairs.axes(geometry))
            return linear_index((x, y, z), extent)

        return Thread(linear(Geometry.BLOCK_IDX, self._grid), linear(Geometry.THREAD_IDX, self._block))

    def _extent(self, geometry: Geometry) -> Extent:
        x, y, z = (max(1, self.value(size)) for size in self._context.pairs.axes(geometry))
        return x, y, z

    def value(self, term: Term) -> int:
        return evaluate(self._context.formulas.expression(term), lambda leaf: self._values.get(leaf, 0))
