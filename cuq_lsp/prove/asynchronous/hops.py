"""What each hop of a route needs, and what it finds. Mirrors `follows` in `coq/Async/Routes.v` exactly."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple, assert_never

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op
from cuq_lsp.kernel.program import WARP_SIZE, Kernel
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.connectives import Claim, all_of, both
from cuq_lsp.prove.asynchronous.routes import (
    Across,
    Cluster,
    Earlier,
    GateFamily,
    Meeting,
    Move,
    Obligation,
    Slot,
    at_gate,
    fences,
    is_on,
    passes_on,
)
from cuq_lsp.prove.asynchronous.slots import Fields, Slots
from cuq_lsp.prove.asynchronous.streams import (
    CLUSTER_ARRIVALS,
    CLUSTER_WAITS,
    WARP_MEETINGS,
    Acting,
    is_deferred,
    operation_of,
)
from cuq_lsp.prove.phases.generator import Description


class _Leg(NamedTuple):
    """From an event that `departs`, under the condition, a move finds the step of a thread with a count."""

    stream: int
    condition: Claim
    block: Term
    rank: Term
    count_: Term
    may_return: bool = False
    departs: Callable[[Acting], bool] | None = None  # for a move by waiting


class Option(NamedTuple):
    """One description that the event found may have."""

    slot: Slot
    is_carried: bool  # the order goes on from it, so that later hops may leave it
    thread: tuple[Term, Term]  # what its block and rank are
    count_: Term
    facts: tuple[Term, ...]  # those, and all else that is known of it


class Hops:
    def __init__(
        self, kernel: Kernel, slots: Slots, families: Sequence[GateFamily], steps: Sequence[Description]
    ) -> None:
        self._kernel, self._slots, self._families, self._steps = kernel, slots, families, steps
        self._formulas, self._streams = slots.formulas, slots.streams
        self.take = cache(self._take)

    def origins(self, obligation: Obligation) -> tuple[Slot, Slot]:
        first, second = self._slots.first, self._slots.second
        return Slot(first, obligation.first, True, starts=True), Slot(
            second, obligation.second, False, starts=True
        )

    def opening_facts(self, obligation: Obligation) -> tuple[Term, ...]:
        slots, first, second = self._slots, self._slots.first, self._slots.second
        threads = (*first.block_facts(second), *slots.thread_facts(first), *slots.thread_facts(second))
        steps = (*slots.facts_of(first, obligation.first), *slots.facts_of(second, obligation.second))
        return self.terms(
            (
                *obligation.supposed,
                *threads,
                *slots.pairs.one_thread,
                *steps,
                *slots.constant_facts(first, second),
            )
        )

    def terms(self, claims: Iterable[Claim]) -> tuple[Term, ...]:
        return tuple(self._formulas.make(int(each)) if isinstance(each, bool) else each for each in claims)

    def _take(
        self, left: Slot, move: Move, number: int, causal: bool, spanned: int | None
    ) -> tuple[Claim, list[Option]] | None:
        """Its condition and its options, if it may leave that slot."""
        leg, at, leaving = self._leg(move, left.at), self._slots.fields(number), left.step.statement
        stays = leg.departs is not None if left.starts else causal and is_deferred(leaving)
        if stays or (leg.departs and not leg.departs(leaving)):
            return None
        provisos, options = [], []
        for step in self._steps:
            found, is_selected = step.statement, self._streams.selects(leg.stream, step.statement)
            if not is_selected and not (leg.may_return and isinstance(found, s.Return)):
                continue
            near, far = (
                is_selected
                and (passes_on(found, leaving, one_block, causal) if leg.departs else not is_deferred(found))
                for one_block in (True, False)
            )
            is_guard = spanned is not None and fences(self._kernel.buffers[spanned], operation_of(found))
            beside = leg.block.eq(self._slots.first.block) | leg.block.eq(self._slots.second.block)
            provisos.append(both(far or not near or leg.block.eq(left.at.block), not is_guard or beside))
            precedes = None if left.starts or leg.departs or leg.may_return else leaving
            slot = Slot(at, step, left.to_first, False, leg.stream, left.fenced or is_guard, precedes)
            count = at.counted(leg.stream).apply(Op.EQ if is_selected else Op.LE, leg.count_)
            where = at.block.eq(leg.block), at.rank.eq(leg.rank)
            rest = (
                *at.block_facts(left.at),
                *self._slots.thread_facts(at),
                *self._slots.facts_of(at, step),
                *self._slots.constant_facts(at, self._slots.first),
                *self._slots.constant_facts(at, self._slots.second),
            )
            options.append(Option(slot, near, where, count, self.terms((*where, count, *rest))))
        return both(leg.condition, all_of(provisos)), options

    def _leg(self, move: Move, left: Fields) -> _Leg:
        zero, inside = self._formulas.false, partial(below, self._slots)
        match move:
            case Earlier(stream, number):
                count = number or left.counted(stream) - 1
                return _Leg(
                    stream, (zero <= count) & (count < left.counted(stream)), left.block, left.rank, count
                )
            case Meeting(stream, rank):
                met = left.counted(stream)
                in_warp = stream != WARP_MEETINGS or same_quotient(WARP_SIZE, rank, left.rank)
                condition = all_of([self._formulas.true <= met, inside(rank, Geometry.BLOCK_DIM), in_warp])
                return _Leg(stream, condition, left.block, rank, met - 1, may_return=True)
            case Cluster(block, rank):
                in_cluster = same_quotient(self._kernel.cluster, block, left.block)
                condition = all_of(
                    [inside(block, Geometry.GRID_DIM), inside(rank, Geometry.BLOCK_DIM), in_cluster]
                )
                count = left.counted(CLUSTER_WAITS)
                return _Leg(CLUSTER_ARRIVALS, condition, block, rank, count, True, _is_cluster_wait)
            case Across(number, index, rank):
                family = self._families[number]
                part, waits = family.parts[index], partial(is_on, s.Await, family.buffer)
                condition = all_of(
                    [family.within(left), zero <= left.phase, part.has(rank), at_gate(left, part.active)]
                )
                block, count = at_gate(left, part.block), at_gate(left, part.count)
                return _Leg(
                    part.stream, condition, block, rank + at_gate(left, part.shift), count, departs=waits
                )
            case _:
                assert_never(move)


def below(slots: Slots, term: Term, geometry: Geometry) -> Term:
    x, y, z = slots.pairs.axes(geometry)
    return (slots.formulas.false <= term) & (term < x * y * z)


def same_quotient(divisor: int, one: Term, other: Term) -> Term:
    return (one // divisor).eq(other // divisor)


def _is_cluster_wait(statement: Acting) -> bool:
    return isinstance(operation_of(statement), s.ClusterWait)
