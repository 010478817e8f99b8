"""The verification conditions about two threads. Mirrors `coq/Proof/Obligations.v`, in order too."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import combinations_with_replacement
from typing import TypeVar

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op
from cuq_lsp.kernel.program import WARP_SIZE, Kernel, Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.prove.arith.terms import SELECT, Term
from cuq_lsp.prove.phases.arrangements import arranged_loads
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import Description, InvariantClaim
from cuq_lsp.prove.phases.masks import has_lane, names_every_lane
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import Key, ghost_key, term_of
from cuq_lsp.prove.phases.views import PHASE_NUMBER, UNSETTLED, Outline, View, last_offset, last_value, slot

# Two sites whose accesses are left to the protocol prover, and whether they are of one block.
DeferredPair = tuple[int, int, bool]
_Terms = Mapping[Key, Term]
_Item = TypeVar("_Item")


class Purpose(Enum):
    INVARIANT = "invariant"
    UNIFORM_LOAD = "uniform"
    MEMBERSHIP = "membership"
    REGION = "region"
    AGREEMENT = "agreement"
    RETURN = "return"
    WHOLE_WARP = "whole warp"
    BOUNDS = "bounds"
    WRITER = "writer"
    SOURCE = "source"
    DISCARDED = "discarded"
    APART_WITHIN = "apart within a block"
    APART_ACROSS = "apart across blocks"


@dataclass(frozen=True, eq=False)
class Goal:
    """Hypotheses that must not all hold, in four parts."""

    purpose: Purpose
    supposed: tuple[Term, ...]  # what would go wrong
    facts: tuple[Term, ...]
    setting: tuple[Term, ...]
    steps: tuple[Description, ...] = ()
    loop: int | None = None
    phase: tuple[Term, ...] = ()  # that the two threads have equal slots

    @property
    def access_pair(self) -> DeferredPair | None:
        """For a goal about two accesses, their pair."""
        if self.purpose not in (Purpose.APART_WITHIN, Purpose.APART_ACROSS):
            return None
        first, second = (step.statement.site for step in self.steps if isinstance(step.statement, MemoryStmt))
        return first, second, self.purpose is Purpose.APART_WITHIN

    @property
    def hypotheses(self) -> tuple[Term, ...]:
        return self.phase + self.supposed + self.facts + self.setting


def claim_goal(claim: InvariantClaim, pairs: Pairs) -> Goal:
    supposed = () if claim.instance is None else (negation(claim.instance),)
    return Goal(Purpose.INVARIANT, supposed, claim.where.facts[::-1], pairs.one_thread, loop=claim.loop)


class Obligations:
    """The goals about two threads that `setting` places, as one view describes them."""

    def __init__(
        self,
        kernel: Kernel,
        pairs: Pairs,
        view: View,
        steps: Sequence[Description],
        setting: tuple[Term, ...],
        budget: Budget,
        outline: Outline | None = None,
    ) -> None:
        """Accesses that the outline keeps apart by other means are not compared."""
        thread_regions, self._families = (outline.thread_regions, outline.families) if outline else ({}, ())
        self._kernel, self._pairs, self._view = kernel, pairs, view
        self._steps, self._setting, self._budget = steps, setting, budget
        self._formulas = pairs.formulas
        self._true, self._false = pairs.formulas.true, pairs.formulas.false
        self._boundaries = [step for step in steps if view.is_boundary(step.statement)]
        self._accesses = [
            (step, step.statement)
            for step in steps
            if isinstance(step.statement, MemoryStmt) and step.statement.access.buffer not in thread_regions
        ]

    def membership(self, counted: Callable[[s.Collective], bool]) -> Iterator[Goal]:
        """Boundaries are block barriers, and the counted warp operations that name the other thread."""
        for step in self._within_budget(self._steps):
            meeting = step.statement
            if not isinstance(meeting, s.Meet):
                continue
            boundary = self._view.is_boundary(meeting)
            if meeting.mask is not None and counted(meeting.collective):
                yield self._naming_goal(
                    step, term_of(step.earlier, self._formulas.of(meeting.mask)), boundary
                )
            elif boundary != (meeting.mask is None):
                yield Goal(Purpose.MEMBERSHIP, (), (), (), (step,))

    def own_lanes(self) -> Iterator[Goal]:
        """Each mask names the lane that gives it."""
        for step in self._steps:
            if isinstance(step.statement, s.Meet) and step.statement.mask is not None:
                mask = term_of(step.earlier, self._formulas.of(step.statement.mask))
                if mask is None:
                    yield Goal(Purpose.MEMBERSHIP, (), (), (), (step,))
                elif not names_every_lane(mask):
                    absent, facts = negation(has_lane(mask, self._pairs.lane)), step.later.facts[::-1]
                    yield Goal(Purpose.MEMBERSHIP, (absent,), facts, self._pairs.one_thread, (step,))

    def full_warps(self) -> Iterator[Goal]:
        """The block has all 32 lanes of a warp that runs a matrix instruction."""
        x, y, z = self._pairs.axes(Geometry.BLOCK_DIM)
        for step in (each for each in self._steps if s.is_aligned(each.statement)):
            is_short = x * y * z < self._formulas.make(WARP_SIZE) * self._pairs.warp + WARP_SIZE
            yield Goal(
                Purpose.WHOLE_WARP, (is_short,), step.later.facts[::-1], self._pairs.one_thread, (step,)
            )

    def desertions(self) -> Iterator[Goal]:
        """Where there are matrix instructions, no lane returns while its warp goes on to a boundary."""
        if any(s.is_aligned(step.statement) for step in self._steps):
            for a in (each for each in self._steps if isinstance(each.statement, s.Return)):
                for b in self._within_budget(self._boundaries):
                    yield from self.in_one_phase(
                        Purpose.WHOLE_WARP, [self._pairs.alike(self._pairs.warp)], a, b
                    )

    def agreement(self) -> Iterator[Goal]:
        """Threads with equal slots go to the same boundary, and have equal slots again."""
        for a, b in self._within_budget(combinations_with_replacement(self._boundaries, 2)):
            if self.may_share_phase(a, b):
                claims = [
                    self._same_meeting(a, b),
                    *self.equal_slots(self._false, a.later.known, b.later.known),
                ]
                yield from self.in_one_phase(Purpose.AGREEMENT, [self._not_all(claims)], a, b)

    def returns(self) -> Iterator[Goal]:
        """A thread that returns with unsettled accesses leaves nobody to go on to a boundary."""
        for a in self._steps:
            if isinstance(a.statement, s.Return):
                unsettled = self._pairs.first(a.earlier.get(ghost_key(UNSETTLED), self._true))
                for b in self._within_budget(self._boundaries):
                    yield from self.in_one_phase(Purpose.RETURN, [unsettled], a, b)

    def across_blocks(self, block_regions: Container[int]) -> Iterator[Goal]:
        for (a, first), (b, second) in self._within_budget(combinations_with_replacement(self._accesses, 2)):
            if first.access.buffer not in block_regions and self._conflict(first, second, False):
                yield from self._pair_goal(
                    Purpose.APART_ACROSS, self._overlap(a, first, b, second, False), a, b
                )

    def within_block(self) -> Iterator[Goal]:
        for (a, first), (b, second) in self._within_budget(combinations_with_replacement(self._accesses, 2)):
            if self._conflict(first, second, True) and self.may_share_phase(a, b):
                yield from self.in_one_phase(
                    Purpose.APART_WITHIN, self._overlap(a, first, b, second, True), a, b
                )
        for a, first in self._accesses:
            for b, second in self._within_budget(self._accesses) if first.site in self._view.exposed else ():
                if self._conflict(first, second, True):
                    supposed = [self._fewer_boundaries(a, b), *self._overlap(a, first, b, second, True)]
                    yield from self._pair_goal(Purpose.APART_WITHIN, supposed, a, b)

    def with_itself(self) -> Iterator[Goal]:
        """For each address that is written, that two threads do not both write it. No proof needs these."""
        writes = {
            (write.access.buffer, write.access.offset): (step, write)
            for step, write in self._accesses
            if self._conflict(write, write, True)
        }
        for step, write in self._within_budget(writes.values()):
            overlap = self._overlap(step, write, step, write, True)
            yield from self.in_one_phase(Purpose.APART_WITHIN, overlap, step, step)

    def in_one_phase(
        self, purpose: Purpose, supposed: list[Term], a: Description, b: Description
    ) -> list[Goal]:
        return self._pair_goal(
            purpose, supposed, a, b, tuple(self.equal_slots(self._true, a.earlier, b.earlier))
        )

    def equal_slots(self, unknown: Term, a: _Terms, b: _Terms) -> list[Term]:
        return [self._equal_ghost(unknown, slot(index), a, b) for index in self._view.slots]

    def _within_budget(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Most pairs give no goal, so a caller's check between goals would come too seldom."""
        for item in items:
            self._budget.check()
            yield item

    def _pair_goal(
        self,
        purpose: Purpose,
        supposed: list[Term],
        a: Description,
        b: Description,
        phase: tuple[Term, ...] = (),
    ) -> list[Goal]:
        if self._false in (*phase, *supposed):
            return []
        facts = (
            *self._equal_loads(a.earlier, b.earlier),
            *arranged_loads(self._pairs, self._view, a.earlier, b.earlier),
            *map(self._pairs.first, reversed(a.later.facts)),
            *map(self._pairs.second, reversed(b.later.facts)),
        )
        return [Goal(purpose, tuple(supposed), facts, self._setting, (a, b), phase=phase)]

    def may_share_phase(self, a: Description, b: Description) -> bool:
        """Spares building the rest of a goal that `_pair_goal` would drop."""
        return (
            not self._view.boundaries
            or self._equal_ghost(self._true, slot(1), a.earlier, b.earlier) is not self._false
        )

    def _equal_loads(self, a: _Terms, b: _Terms) -> Iterator[Term]:
        for uniform in self._view.uniform_loads:
            same_offset = self._equal_ghost(self._false, last_offset(uniform.load.site), a, b)
            agrees = negation(same_offset) | self._equal_ghost(
                self._true, last_value(uniform.load.site), a, b
            )
            yield self._pairs.in_two_blocks[0] | agrees if uniform.broadcast else agrees

    def _naming_goal(self, step: Description, mask: Term | None, boundary: bool) -> Goal:
        if mask is None:
            return Goal(Purpose.MEMBERSHIP, (), (), (), (step,))
        pairs, own_mask = self._pairs, self._pairs.first(mask)
        other = pairs.alike(pairs.warp) & has_lane(own_mask, pairs.second(pairs.lane))
        wrong = negation(other & has_lane(own_mask, pairs.lane)) if boundary else other
        facts = tuple(map(pairs.first, reversed(step.later.facts)))
        return Goal(Purpose.MEMBERSHIP, (wrong,), facts, self._setting, (step,))

    def _same_meeting(self, a: Description, b: Description) -> Term:
        first, second = a.statement, b.statement
        assert isinstance(first, s.Meet) and isinstance(second, s.Meet)
        if first.site != second.site or (first.mask is None) != (second.mask is None):
            return self._false
        if first.mask is None or second.mask is None:
            return self._true
        own = term_of(a.earlier, self._formulas.of(first.mask))
        other = term_of(b.earlier, self._formulas.of(second.mask))
        return (
            self._equal(own, other)
            if own and other and first.collective is second.collective
            else self._false
        )

    def _conflict(self, first: MemoryStmt, second: MemoryStmt, one_block: bool) -> bool:
        if first.access.buffer != second.access.buffer or (
            isinstance(first, s.Load) and isinstance(second, s.Load)
        ):
            return False
        if any(family.relates(first.site, second.site, one_block) for family in self._families):
            return False
        space = self._kernel.buffers[first.access.buffer].space
        return space is Space.GLOBAL or (space is Space.SHARED and one_block)

    def _overlap(
        self, a: Description, first: MemoryStmt, b: Description, second: MemoryStmt, one_block: bool
    ) -> list[Term]:
        """The two accesses overlap and are not morally strong."""
        p, q = first.access, second.access
        x, y = (
            term_of(a.earlier, self._formulas.of(p.offset)),
            term_of(b.earlier, self._formulas.of(q.offset)),
        )
        if x is None or y is None:
            return []
        atomic = p.width == q.width and _reaches_other(p, one_block) and _reaches_other(q, one_block)
        if p.width == q.width and is_multiple(p.width, x) and is_multiple(p.width, y):
            return [self._false if atomic else self._equal(x, y)]
        own, other = self._pairs.first(x), self._pairs.second(y)
        return [
            own < other + q.width,
            other < own + p.width,
            *([negation(self._equal(x, y))] if atomic else []),
        ]

    def _fewer_boundaries(self, a: Description, b: Description) -> Term:
        own, other = (step.earlier.get(ghost_key(PHASE_NUMBER)) for step in (a, b))
        return self._pairs.first(own) < self._pairs.second(other) if own and other else self._true

    def _equal_ghost(self, unknown: Term, ghost: int, a: _Terms, b: _Terms) -> Term:
        own, other = a.get(ghost_key(ghost)), b.get(ghost_key(ghost))
        return self._equal(own, other) if own and other else unknown

    def _equal(self, own: Term, other: Term) -> Term:
        xs, ys = constants_of(own), constants_of(other)
        if xs and ys and set(xs).isdisjoint(ys):
            return self._false
        if xs and ys and len(xs) == len(ys) == 1:
            return self._true
        return self._pairs.second(other).eq(self._pairs.first(own))

    def _not_all(self, claims: Sequence[Term]) -> Term:
        doubtful = [claim for claim in claims if claim is not self._true]
        if not doubtful:
            return self._false
        return self._true if self._false in doubtful else negation(self._formulas.conjunction(doubtful))


def constants_of(term: Term) -> list[int] | None:
    """The values that a term can take, if it only chooses among constants."""
    if isinstance(term.head, int):
        return [term.head]
    if term.head is not SELECT:
        return None
    then, otherwise = constants_of(term.operands[1]), constants_of(term.operands[2])
    return then + otherwise if then and otherwise else None


def is_multiple(width: int, term: Term) -> bool:
    if isinstance(term.head, int):
        return term.head % width == 0 if width else term.head == 0
    if term.head is Op.MUL:
        return any(is_multiple(width, operand) for operand in term.operands)
    if term.head in (Op.ADD, Op.SUB, SELECT):
        return all(is_multiple(width, operand) for operand in term.operands[-2:])
    return width == 1


def _reaches_other(access: s.Access, one_block: bool) -> bool:
    return access.strong is not None and access.strong.scope.covers(s.Scope.between(one_block))
