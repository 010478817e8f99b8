"""The goals that each read has a writer and each shuffle a source. Mirrors `coq/Init/Goals.v`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op, Param, Special, Var
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.init.outcome import Read, is_read, is_shuffle
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import Renaming, negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.masks import has_lane
from cuq_lsp.prove.phases.obligations import Goal, Obligations, Purpose
from cuq_lsp.prove.phases.symbolic_state import ghost_key, term_of
from cuq_lsp.prove.phases.views import (
    PHASE_NUMBER,
    UNSETTLED,
    WATCHED,
    Plan,
    View,
    includes_watched,
    slot,
    wrote_watched,
)

Coordinates = tuple[Term, ...]  # of a thread in its block
# Makes goals from what is supposed of a read and its writer, the buffer, and the read.
_ForRead = Callable[[list[Term], int, Description], Iterator[Goal]]


@dataclass(frozen=True)
class Pairing:
    plan: Plan
    staying: tuple[Term, ...] = ()  # for each return, the threads for which it is no early one


@dataclass(frozen=True)
class Supply:
    """By site: who writes the watched byte for a read, and when a value is supplied if not always."""

    writers: Mapping[int, Coordinates]
    claims: Mapping[int, Term]


def claim_at(claims: Mapping[int, Term], site: int, value: Term) -> Term:
    def instance(unknown: Term) -> Term:
        match unknown.head:
            case Var():
                return value
            case Special(Geometry.THREAD_IDX):
                return value.table.make(0)
            case Param(index) if index >= WATCHED.index:
                return value.table.make(0)
        return unknown

    return Renaming(instance)(claims[site]) if site in claims else value.table.make(1)


def rank_of_lane(context: ProofContext, lane: Term) -> Term:
    return context.formulas.make(WARP_SIZE) * context.pairs.warp + lane


def block_volume(context: ProofContext) -> Term:
    x, y, z = context.pairs.axes(Geometry.BLOCK_DIM)
    return x * y * z


class OneThread:
    """The goals about a single step, and what the goals about pairs suppose of it."""

    def __init__(self, context: ProofContext, supply: Supply) -> None:
        self.context, self.supply, self._formulas = context, supply, context.formulas

    def writer_goal(self, step: Description, read: Read) -> Goal:
        supposed = self.needs_writer(step, read)
        if writer := self.supply.writers.get(read.site):
            indices, sizes = map(self.context.pairs.axes, (Geometry.THREAD_IDX, Geometry.BLOCK_DIM))
            own = self._formulas.conjunction(list(map(Term.eq, indices, writer)))
            within = [
                (self._formulas.false <= at) & (at < size) for at, size in zip(writer, sizes, strict=True)
            ]
            supposed.insert(0, negation(self._formulas.conjunction([negation(own), *within])))
        return self._goal(Purpose.WRITER, supposed, step)

    def source_goal(self, step: Description, shuffle: s.Meet) -> Goal:
        mask = None if shuffle.mask is None else term_of(step.earlier, self._formulas.of(shuffle.mask))
        lane = term_of(step.earlier, self._formulas.of(shuffle.lane))
        if mask is None or lane is None:
            return Goal(Purpose.SOURCE, (), (), (), (step,))
        rank = rank_of_lane(self.context, lane)
        named = [
            self._formulas.false <= lane,
            lane < WARP_SIZE,
            has_lane(mask, lane),
            rank < block_volume(self.context),
        ]
        claim = claim_at(self.supply.claims, shuffle.site, rank)
        return self._goal(Purpose.SOURCE, [negation(self._formulas.conjunction(named)), claim], step)

    def not_written(self, buffer: int, step: Description) -> Term:
        wrote = step.earlier.get(ghost_key(wrote_watched(self.context.kernel, buffer)))
        return negation(wrote) if wrote else self._formulas.true

    def needs_writer(self, step: Description, read: Read) -> list[Term]:
        needs = [self.not_written(read.access.buffer, step)]
        if first := term_of(step.earlier, self._formulas.of(read.access.offset)):
            needs += [
                includes_watched(first, read.access.width),
                claim_at(self.supply.claims, read.site, first),
            ]
        return needs

    def needs_source(self, step: Description, shuffle: s.Meet) -> list[Term]:
        pairs, lane = self.context.pairs, term_of(step.earlier, self._formulas.of(shuffle.lane))
        if lane is None:
            return []
        claim = claim_at(self.supply.claims, shuffle.site, rank_of_lane(self.context, lane))
        return [pairs.second(pairs.lane).eq(pairs.first(lane)), pairs.first(claim)]

    def _goal(self, purpose: Purpose, supposed: list[Term], step: Description) -> Goal:
        return Goal(purpose, tuple(supposed), step.later.facts[::-1], self.context.pairs.one_thread, (step,))


class TwoThreads(Obligations):
    """The first thread needs a value, and the second is to supply it."""

    def __init__(self, one: OneThread, view: View, placing: tuple[Term, ...]) -> None:
        context = one.context
        setting = (*placing, *context.pairs.two_threads)
        super().__init__(
            context.kernel, context.pairs, view, context.describe(view).steps, setting, context.budget
        )
        self._one = one
        self.returning = [step for step in self._steps if isinstance(step.statement, s.Return)]
        self.boundaries = self._boundaries
        self.shuffles = [(step, step.statement) for step in self._boundaries if is_shuffle(step.statement)]

    def in_block(self, staying: Sequence[Term]) -> Iterator[Goal]:
        yield from self.membership(lambda collective: collective is s.Collective.SYNC)
        yield from self.agreement()
        yield from self._for_reads(self._before_any_boundary)
        yield from self._for_reads(self._at_last_boundary)
        yield from self._leaving(staying, self._reads_after)

    def in_warp(self, staying: Sequence[Term]) -> Iterator[Goal]:
        yield from self.membership(lambda _: True)
        yield from self.agreement()
        if self.shuffles:
            yield from self._leaving(staying, self._shuffles_after)

    def stays(self, condition: Term, returning: Description) -> Iterator[Goal]:
        """A second thread that meets the condition does not return while the first goes on to a boundary."""
        for boundary in self._within_budget(self._boundaries):
            yield from self.in_one_phase(Purpose.RETURN, [self._pairs.second(condition)], boundary, returning)

    def _leaving(
        self, staying: Sequence[Term], if_early: Callable[[Term, Description], Iterator[Goal]]
    ) -> Iterator[Goal]:
        for condition, returning in zip(staying, self.returning, strict=True):
            yield from self.stays(condition, returning)
            if condition is not self._true:
                yield from if_early(self._pairs.second(negation(condition)), returning)

    def _for_reads(self, goals: _ForRead) -> Iterator[Goal]:
        first, second = self._pairs.first, self._pairs.second
        for step in self._within_budget(self._steps):
            read = step.statement
            if is_read(read, self._kernel) and (writer := self._one.supply.writers.get(read.site)):
                indices = zip(self._pairs.axes(Geometry.THREAD_IDX), writer, strict=True)
                needs = [second(index).eq(first(at)) for index, at in indices]
                yield from goals(
                    [*needs, *map(first, self._one.needs_writer(step, read))], read.access.buffer, step
                )

    def _before_any_boundary(self, needs: list[Term], _: int, read: Description) -> Iterator[Goal]:
        last = read.earlier.get(ghost_key(slot(1)))
        none = self._equal(last, self._false) if last else self._true
        if none is not self._false:
            facts = tuple(map(self._pairs.first, reversed(read.later.facts)))
            yield Goal(Purpose.WRITER, tuple(needs), facts, self._setting, (read,), phase=(none,))

    def _at_last_boundary(self, needs: list[Term], buffer: int, read: Description) -> Iterator[Goal]:
        for boundary in self._boundaries:
            phase = tuple(self.equal_slots(self._true, read.earlier, boundary.later.known))
            unwritten = self._pairs.second(self._one.not_written(buffer, boundary))
            yield from self._pair_goal(Purpose.WRITER, [unwritten, *needs], read, boundary, phase)

    def _reads_after(self, early: Term, returning: Description) -> Iterator[Goal]:
        def goals(needs: list[Term], buffer: int, read: Description) -> Iterator[Goal]:
            late = returning.earlier.get(ghost_key(UNSETTLED), self._true)
            unpublished = self._pairs.second(self._one.not_written(buffer, returning) | late)
            supposed = [early, self._phases_behind(Op.LT, read, returning), unpublished, *needs]
            yield from self._pair_goal(Purpose.WRITER, supposed, read, returning)

        return self._for_reads(goals)

    def _shuffles_after(self, early: Term, returning: Description) -> Iterator[Goal]:
        for step, shuffle in self._within_budget(self.shuffles):
            behind = self._phases_behind(Op.LE, step, returning)
            supposed = [early, behind, *self._one.needs_source(step, shuffle)]
            yield from self._pair_goal(Purpose.SOURCE, supposed, step, returning)

    def _phases_behind(self, op: Op, a: Description, b: Description) -> Term:
        own, other = (step.earlier.get(ghost_key(PHASE_NUMBER)) for step in (a, b))
        return self._pairs.second(other).apply(op, self._pairs.first(own)) if own and other else self._true


def cases(one: OneThread, plan: Plan, within: tuple[Term, ...] = ()) -> Iterator[tuple[View, TwoThreads]]:
    for level, view in enumerate(plan.views):
        yield view, TwoThreads(one, view, (*within, *one.context.placing(plan.classes, level)))


def supply_goals(one: OneThread, alone: View, in_block: Pairing, in_warp: Pairing) -> Iterator[Goal]:
    context = one.context
    steps = context.describe(alone).steps
    yield from context.thread_goals(alone)
    yield from (
        one.writer_goal(step, step.statement) for step in steps if is_read(step.statement, context.kernel)
    )
    yield from (one.source_goal(step, step.statement) for step in steps if is_shuffle(step.statement))
    if one.supply.writers:
        for view, two in cases(one, in_block.plan):
            yield from context.thread_goals(view)
            yield from two.in_block(in_block.staying)
    if any(is_shuffle(step.statement) for step in steps):
        for view, two in cases(one, in_warp.plan, (context.pairs.alike(context.pairs.warp),)):
            yield from context.thread_goals(view)
            yield from two.in_warp(in_warp.staying)
