"""Infers how to describe the threads: the race proof's views, with what each thread has written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial

from cuq_lsp.coq.data import Node
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.walk import statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.init.goals import Coordinates, OneThread, Pairing, Supply, TwoThreads, cases
from cuq_lsp.prove.init.outcome import is_shuffle
from cuq_lsp.prove.init.writers import Reach, Writers
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import before, now
from cuq_lsp.prove.phases.invariants import surviving
from cuq_lsp.prove.phases.planning import Planner, empty_plan
from cuq_lsp.prove.phases.symbolic_state import ghost_key
from cuq_lsp.prove.phases.views import PHASE_NUMBER, Plan, View, wrote_watched


class Counted(Enum):
    """The stores that a proof relies on. Fewer of them give smaller goals."""

    FIRST = auto()  # those before the first read of their buffer
    EARLIER = auto()  # those before the read, unless their thread has read that place before
    ALL = auto()


# Each with whether a loop that reads a buffer may also fill it for its later trips.
_ATTEMPTS = (Counted.FIRST, False), (Counted.EARLIER, False), (Counted.EARLIER, True), (Counted.ALL, True)
_Invariants = dict[int, tuple[Term, ...]]  # by the site of a loop


@dataclass(frozen=True)
class SupplyOutline:
    alone: View
    writers: dict[int, Coordinates]
    in_block: Pairing
    in_warp: Pairing

    @staticmethod
    def empty(context: ProofContext) -> "SupplyOutline":
        """Follows nothing, so it gives no goal."""
        plan = empty_plan(context)
        return SupplyOutline(plan.views[0], {}, Pairing(plan), Pairing(plan))


class SupplyPlanner:
    def __init__(self, context: ProofContext) -> None:
        self._context, self._formulas = context, context.formulas
        self._planner = Planner(context)
        self.writers = Writers(context, self._planner.plain)
        self.reads = [each for each in self.writers.reaches if not isinstance(each.stmt, s.Store)]
        self._nobody = SupplyOutline.empty(context).in_block

    def stores_for(self, read: Reach, which: Counted) -> list[Reach]:
        stores = [
            each for each in self.writers.reaches if isinstance(each.stmt, s.Store) and each.may_precede(read)
        ]
        if which is Counted.FIRST:
            read = next(each for each in self.reads if each.place[0] == read.place[0])
        earlier = [each for each in stores if each.position < read.position and each not in self._rewrites]
        return stores if which is Counted.ALL else earlier

    def outlines(self) -> Iterator[SupplyOutline]:
        tried = []
        for which, in_stages in _ATTEMPTS:
            stores = {read: self.stores_for(read, which) for read in self.reads}
            counted = list(dict.fromkeys(store for each in stores.values() for store in each))
            guesses = self._guesses(counted, in_stages, is_last=which is Counted.ALL)
            if (stores, guesses) not in tried:
                tried.append((stores, guesses))
                yield self._outline(stores, counted, self._invariants(counted, guesses))

    def _outline(
        self, stores: dict[Reach, list[Reach]], counted: list[Reach], invariants: _Invariants
    ) -> SupplyOutline:
        alone = self._with_writes(self._planner.plain, counted, invariants)
        writers = dict(self._writers(alone, stores))
        in_block = self._nobody
        if writers:
            plan, staying = self._in_block.plan, self._in_block.staying
            views = tuple(self._with_writes(view, counted, invariants) for view in plan.views)
            in_block = Pairing(replace(plan, views=views), staying)
        return SupplyOutline(alone, writers, in_block, self._in_warp)

    def _writers(self, alone: View, stores: dict[Reach, list[Reach]]) -> Iterator[tuple[int, Coordinates]]:
        """None for a read of what its own thread wrote."""
        context = self._context
        one = OneThread(context, Supply({}, {}))
        steps = {id(step.statement): step for step in context.describe(alone).steps}
        for read, earlier in stores.items():
            assert not isinstance(read.stmt, s.Store)
            is_shared = context.kernel.buffers[read.stmt.access.buffer].space is Space.SHARED
            if is_shared and (writer := self.writers.writer(earlier)):
                is_own = any(store.place == read.place for store in earlier)
                if not (
                    is_own and context.solver.is_refuted(one.writer_goal(steps[id(read.stmt)], read.stmt))
                ):
                    yield read.stmt.site, writer

    @cached_property
    def _rewrites(self) -> set[Reach]:
        first_read = {read.place: read.position for read in reversed(self.reads)}
        return {
            each for each in self.writers.reaches if first_read.get(each.place, each.position) < each.position
        }

    def _guesses(self, stores: Sequence[Reach], in_stages: bool, is_last: bool) -> _Invariants:
        """A loop that also reads the buffer mostly does so after its stores, and needs none."""
        guesses = {}
        for loop in self._context.relevance.loops:
            inside = [store for store in stores if loop.site in store.loops]
            read = {each.place[0] for each in self.reads if loop.site in each.loops and not is_last}
            ghosts = dict.fromkeys(map(self._ghost, inside))
            kept = [negation(before(self._formulas, key)) | now(self._formulas, key) for key in ghosts]
            filling = [
                store
                for store in inside
                if store.place[0] not in read or (in_stages and self.writers.moves_with(loop.site, store))
            ]
            guesses[loop.site] = tuple(
                dict.fromkeys(
                    [
                        *kept,
                        *(
                            self.writers.invariants(loop.site, filling, by_digits=not is_last)
                            if filling
                            else ()
                        ),
                    ]
                )
            )
        return guesses

    def _invariants(self, stores: Sequence[Reach], guesses: _Invariants) -> _Invariants:
        if not any(guesses.values()):
            return guesses
        view = self._with_writes(self._planner.plain, stores, guesses)
        update = partial(view.update, self._context.kernel, self._formulas)
        hints = surviving(self._context, dict(view.hints), view.followed, update, lean=False)
        return {
            site: tuple(each for each in guesses[site] if each in hints[site].invariants) for site in guesses
        }

    def _with_writes(self, view: View, stores: Sequence[Reach], invariants: _Invariants) -> View:
        accesses = (
            stmt.site for stmt in statements(self._context.kernel.body) if isinstance(stmt, s.MemoryStmt)
        )
        exposed = frozenset(accesses) - {store.stmt.site for store in stores}
        view = self._planner.with_hints(
            replace(view, exposed=exposed, followed=view.followed.union(map(self._ghost, stores)))
        )
        hints = {
            site: replace(hint, invariants=hint.invariants + invariants[site])
            for site, hint in view.hints.items()
        }
        return replace(view, hints=hints)

    def _ghost(self, store: Reach) -> int:
        return ghost_key(wrote_watched(self._context.kernel, store.stmt.access.buffer))

    @cached_property
    def _in_block(self) -> Pairing:
        meetings = self._context.relevance.meetings
        plan = self._planner.plan(
            [each for each in meetings if each.mask is None or each.collective is s.Collective.SYNC]
        )
        return self._pairing(plan, ())

    @cached_property
    def _in_warp(self) -> Pairing:
        meetings, pairs = self._context.relevance.meetings, self._context.pairs
        if not any(map(is_shuffle, meetings)):
            return self._nobody
        plan = self._planner.plan(meetings)
        if plan.classes[:1] == (pairs.warp,):
            plan = Plan(plan.classes[1:], plan.views[1:])
        return self._pairing(plan, (pairs.alike(pairs.warp),))

    def _pairing(self, plan: Plan, within: tuple[Term, ...]) -> Pairing:
        """Only with an early return do the views have to count their boundaries."""
        one = OneThread(self._context, Supply({}, {}))
        pairings = [two for _, two in cases(one, plan, within)]
        relevant = [two for two in pairings if two.shuffles or not within]
        staying = tuple(self._staying(relevant, at) for at in range(len(pairings[0].returning)))
        if any(each is not self._formulas.true for each in staying):
            counting = (
                replace(view, followed=view.followed | {ghost_key(PHASE_NUMBER)}) for view in plan.views
            )
            plan = replace(plan, views=tuple(map(self._planner.with_hints, counting)))
        return Pairing(plan, staying)

    def _staying(self, pairings: Sequence[TwoThreads], at: int) -> Term:
        """Everybody, or those who meet the conditions of the first or the last boundary, or nobody."""
        boundaries = [each for two in pairings[-1:] for each in (*two.boundaries[:1], *two.boundaries[-1:])]
        for condition in dict.fromkeys(
            [self._formulas.true, *(self.writers.guards[id(each.statement)] for each in boundaries)]
        ):
            goals = (goal for two in pairings for goal in two.stays(condition, two.returning[at]))
            if all(isinstance(self._context.solver.refute(goal), Node) for goal in goals):
                return condition
        return self._formulas.false
