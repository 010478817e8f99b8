"""What a proof about asynchronous code must show. Mirrors `coq/Async/Certificate.v` exactly, in order too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op
from cuq_lsp.kernel.program import LARGEST_COUNT, WARP_SIZE, Kernel, Space
from cuq_lsp.prove.arith.terms import SELECT, Term
from cuq_lsp.prove.asynchronous.connectives import Claim, all_of, any_of, both, deny, either, implies
from cuq_lsp.prove.asynchronous.hops import below, same_quotient
from cuq_lsp.prove.asynchronous.routes import GateFamily, Need, Obligation, Part, Slot, at_gate, is_on
from cuq_lsp.prove.asynchronous.slots import Fields, Slots
from cuq_lsp.prove.asynchronous.stamps import Stamping
from cuq_lsp.prove.asynchronous.streams import (
    CLUSTER_ARRIVALS,
    CLUSTER_WAITS,
    COMMITS,
    GATE_ARRIVALS,
    LANDINGS,
    Acting,
    is_deferred,
    operation_of,
    queue_of,
)
from cuq_lsp.prove.phases.generator import Description


@dataclass(frozen=True)
class Choices:
    """What a certificate says besides its counts and routes."""

    families: Sequence[GateFamily]
    stamping: Stamping
    gated: frozenset[tuple[int, int]]  # plain accesses that barriers alone do not order
    keepers: Mapping[int, Term]  # by site, the rank of a thread that outlives it where it needs memory
    opens_fenced: bool


def crosses(one: Acting, other: Acting) -> bool:
    """From the generic proxy to the async one."""
    return not _in_async_proxy(one) and _in_async_proxy(other)


def host_of(kernel: Kernel, at: Fields, statement: Acting) -> tuple[Term, Claim] | None:
    """The block whose shared memory it uses, and when that is more than its own thread's life ensures."""
    if isinstance(statement, s.MemoryStmt):
        buffer, in_flight = kernel.buffers[statement.access.buffer], _in_async_proxy(statement)
        if buffer.share:
            host = at.offset // buffer.share
            return host, either(deny(host.eq(at.block)), in_flight)
        return (at.block, True) if buffer.space is Space.SHARED and in_flight else None
    operation = operation_of(statement)
    if isinstance(operation, s.Signal) and operation.buffer is not None and kernel.cluster != 1:
        return at.owner, deny(at.owner.eq(at.block))
    return None


class Obligations:
    def __init__(self, kernel: Kernel, slots: Slots, choices: Choices, steps: Sequence[Description]) -> None:
        self._kernel, self._slots, self._choices, self._steps = kernel, slots, choices, steps
        self._first, self._second, self._formulas = slots.first, slots.second, slots.formulas

    def __iter__(self) -> Iterator[Obligation]:
        for step in self._steps:
            yield from self._of_gates(step)
            yield from self._of_lifetimes(step)
            access = step.statement.access if isinstance(step.statement, s.MemoryStmt) else None
            if access and self._kernel.buffers[access.buffer].unready:
                yield Obligation(Need.PREVIOUS_GRID, step, step, [], _awaits_previous, causal=True)
        accesses = [
            (step, step.statement) for step in self._steps if isinstance(step.statement, s.MemoryStmt)
        ]
        for (step, one), (other_step, other) in combinations_with_replacement(accesses, 2):
            writes = not isinstance(one, s.Load) or not isinstance(other, s.Load)
            if one.access.buffer == other.access.buffer and writes and self._is_gated(one, other):
                yield self._of_race(step, other_step, one.access, other.access)

    def _over_at(self, at: Fields, statement: Acting, slot: Slot) -> Claim:
        """The event with these fields is over at that of the slot."""
        end, queue = slot.at, queue_of(statement)
        not_after = at.same_thread(end) & (at.counted(slot.stream) <= end.counted(slot.stream))
        match queue, operation_of(slot.step.statement):
            case None, _ if is_deferred(statement):
                is_alike = self._slots.streams.selects(slot.stream, statement)
                return all_of(
                    [is_alike, at.same_thread(end), at.counted(slot.stream).eq(end.counted(slot.stream))]
                )
            case None, _:
                return both(not is_deferred(slot.step.statement), not_after)
            case s.Queue() as queue, s.Drain(drained, pending, reads_only):
                is_older = at.counted(COMMITS[queue]) < end.counted(COMMITS[queue]) - pending
                in_warp = at.same_block(end) & same_quotient(WARP_SIZE, at.rank, end.rank)
                own = in_warp if queue is s.Queue.MATRIX else at.same_thread(end)
                return all_of(
                    [drained is queue and (isinstance(statement, s.Load) or not reads_only), is_older, own]
                )
            case _, s.Signal(after=s.Queue() as after):
                its_own = queue is not s.Queue.BULK_LOADS or at.counted(LANDINGS).eq(end.counted(LANDINGS))
                return all_of([after is queue, not_after, its_own])
        return False

    def _of_gates(self, step: Description) -> Iterator[Obligation]:
        first, operation = self._first, operation_of(step.statement)
        if isinstance(operation, s.ClusterArrive | s.ClusterWait):
            expected = first.counted(CLUSTER_WAITS) + int(isinstance(operation, s.ClusterWait))
            yield _always(step, first.counted(CLUSTER_ARRIVALS).eq(expected))
        if not isinstance(operation, s.GateOperation):
            return
        yield _always(step, self._gate_claim(step.statement, operation))
        if isinstance(operation, s.Signal | s.Await):
            yield self._in_turn(step, operation)
        if not isinstance(operation, s.Open) and operation.buffer is not None:
            yield self._after_opening(step, operation.buffer)
        for other in self._steps:
            yield from self._with_another(step, operation, other)

    def _gate_claim(self, statement: Acting, operation: s.GateOperation) -> Claim:
        first, families = self._first, self._choices.families
        belongs = [both(family.buffer == operation.buffer, family.within(first)) for family in families]
        in_reach = first.peer.eq(0)
        if isinstance(operation, s.Signal) and operation.buffer is not None:
            in_reach = same_quotient(self._kernel.cluster, first.owner, first.block)
        fits = (self._fits(statement, operation, family) for family in families)
        return all_of([any_of(belongs), in_reach, all_of(map(implies, belongs, fits))])

    def _fits(self, statement: Acting, operation: s.GateOperation, family: GateFamily) -> Claim:
        first = self._first
        match operation:
            case s.Open():
                return first.amount.eq(family.total)
            case s.Signal(leaving=leaving):
                gives = any_of(self._gives(statement, family, part) for part in family.parts)
                in_range = either(first.bytes.eq(0), self._in_range(family))
                return all_of(
                    [not leaving, self._formulas.false <= first.phase, self._balance(family), in_range, gives]
                )
            case s.Await(by_parity=True):
                return first.amount.eq(first.phase % 2)
        return True

    def _balance(self, family: GateFamily) -> Claim:
        """The arrivals and the bytes are those expected, and a signal that is no arrival takes some off."""
        arrivals = self._sum(family, lambda part: self._formulas.make(part.arrivals))
        signs = (either(part.arrivals > 0, self._bytes(part) < 0) for part in family.parts)
        return all_of([arrivals.eq(family.total), self._sum(family, self._bytes).eq(0), all_of(signs)])

    def _in_range(self, family: GateFamily) -> Claim:
        def size(part: Part) -> Term:
            return self._bytes(part).apply(Op.MAX, self._formulas.false - self._bytes(part))

        return self._sum(family, size) <= 2 * LARGEST_COUNT

    def _bytes(self, part: Part) -> Term:
        return at_gate(self._first, part.bytes)

    def _sum(self, family: GateFamily, weight: Callable[[Part], Term]) -> Term:
        total = zero = self._formulas.false
        for part in reversed(family.parts):
            share, active = weight(part), at_gate(self._first, part.active)
            share = share if part.active.head == 1 else self._formulas.make(SELECT, active, share, zero)
            total = self._formulas.make(len(part.ranks)) * share + total
        return total

    def _gives(self, statement: Acting, family: GateFamily, part: Part) -> Claim:
        first = self._first
        return all_of(
            [
                self._slots.streams.selects(part.stream, statement),
                at_gate(first, part.active),
                first.block.eq(at_gate(first, part.block)),
                part.has(first.rank - at_gate(first, part.shift)),
                first.counted(part.stream).eq(at_gate(first, part.count)),
                first.amount.eq(family.total if family.buffer is None else part.arrivals),
                first.bytes.eq(self._bytes(part)),
            ]
        )

    def _in_turn(self, step: Description, operation: s.Signal | s.Await) -> Obligation:
        first, buffer = self._first, operation.buffer

        def is_previous_wait(slot: Slot) -> Claim:
            return both(self._on_same_gate(s.Await, buffer, slot), first.phase - 1 <= slot.at.phase)

        def is_own_arrival(slot: Slot) -> Claim:
            is_last = (slot.at.counted(GATE_ARRIVALS) + 1).eq(first.counted(GATE_ARRIVALS))
            there = not is_deferred(slot.step.statement) and self._on_same_gate(s.Signal, buffer, slot)
            return all_of([there, slot.at.phase.eq(first.phase), slot.at.same_thread(first), is_last])

        if isinstance(operation, s.Await) and not operation.by_parity:
            return Obligation(Need.OWN_ARRIVAL, step, step, [], is_own_arrival)
        return Obligation(
            Need.PREVIOUS_PHASE, step, step, [self._formulas.true <= first.phase], is_previous_wait
        )

    def _after_opening(self, step: Description, buffer: int) -> Obligation:
        def opens(slot: Slot) -> Claim:
            is_fenced = isinstance(operation_of(slot.precedes), s.OpenFence)
            return both(is_fenced or not self._choices.opens_fenced, self._on_same_gate(s.Open, buffer, slot))

        return Obligation(Need.OPENING, step, step, [], opens, causal=not self._choices.opens_fenced)

    def _with_another(
        self, step: Description, operation: s.GateOperation, other: Description
    ) -> Iterator[Obligation]:
        first, second, its = self._first, self._second, operation_of(other.statement)
        if not isinstance(its, s.GateOperation) or its.buffer != operation.buffer:
            return
        before = self._slots.counts_before
        in_order = either(before(first, step.statement, second), before(second, other.statement, first))
        two = [first.same_address(second), implies(first.same_thread(second), in_order)]
        match operation, its:
            case s.Open(), s.Open():
                yield Obligation(Need.CLAIM, step, other, two)
            case s.Close(), _:
                yield Obligation(
                    Need.GATE_UNUSED, step, other, two, partial(self._over_at, second, other.statement)
                )
            case s.Signal(buffer=None), s.Signal():
                yield Obligation(
                    Need.CLAIM, step, other, [first.same_thread(second), first.phase.eq(second.phase), *two]
                )

    def _on_same_gate(self, kind: type, buffer: int | None, slot: Slot) -> Claim:
        return both(is_on(kind, buffer, slot.step.statement), slot.at.same_address(self._first))

    def _of_lifetimes(self, step: Description) -> Iterator[Obligation]:
        first, second, statement = self._first, self._second, step.statement
        own, as_second = (host_of(self._kernel, at, statement) for at in (first, second))
        if not own or not as_second or not isinstance(statement, s.MemoryStmt | s.Operate):
            return
        (host, relies), keeper = own, self._choices.keepers.get(statement.site, self._formulas.false)
        in_grid = below(self._slots, host, Geometry.GRID_DIM)
        in_block = below(self._slots, first.about(keeper), Geometry.BLOCK_DIM)
        exists = all_of([same_quotient(self._kernel.cluster, host, first.block), in_grid, in_block])
        yield _always(step, implies(relies, exists))
        is_peer = [relies, deny(host.eq(first.block))]
        yield Obligation(Need.HOST_STARTED, step, step, is_peer, lambda slot: slot.at.block.eq(host))
        is_earlier = implies(first.same_thread(second), self._slots.counts_before(second, statement, first))
        keeps = [as_second[1], first.block.eq(as_second[0]), first.rank.eq(second.about(keeper)), is_earlier]
        for leaving in self._steps:
            if isinstance(leaving.statement, s.Return):
                yield Obligation(
                    Need.HOST_STAYS,
                    leaving,
                    step,
                    keeps,
                    partial(self._over_at, second, statement),
                    particular=[is_earlier],
                )

    def _is_gated(self, one: s.MemoryStmt, other: s.MemoryStmt) -> bool:
        return bool(one.access.queue or other.access.queue) or (one.site, other.site) in self._choices.gated

    def _of_race(self, step: Description, other: Description, one: s.Access, two: s.Access) -> Obligation:
        first, second, x, y = self._first, self._second, step.statement, other.statement
        overlap = first.offset < second.offset + two.width, second.offset < first.offset + one.width
        shares = self._kernel.buffers[one.buffer].space is not Space.SHARED or first.same_block(second)
        in_order = either(
            self._runs_before(first, second, step, other), self._runs_before(second, first, other, step)
        )
        differ = (
            deny(both(_are_atomic_alike(one, two), first.offset.eq(second.offset))),
            implies(first.same_thread(second), in_order),
        )

        def orders(slot: Slot) -> Claim:
            at, earlier, later = (second, y, x) if slot.to_first else (first, x, y)
            return both(slot.fenced or not crosses(earlier, later), self._over_at(at, earlier, slot))

        spanned = one.buffer if crosses(x, y) or crosses(y, x) else None
        return Obligation(
            Need.ORDER,
            step,
            other,
            (*overlap, shares, *differ),
            orders,
            True,
            spanned,
            overlap,
            differ if one.queue or two.queue else (),
        )

    def _runs_before(self, one: Fields, other: Fields, step: Description, later: Description) -> Claim:
        """In one thread, where that does not order them."""
        is_loose = queue_of(step.statement) is not None or crosses(step.statement, later.statement)
        stamped = self._choices.stamping.before(one, other, step, later)
        return all_of([is_loose, stamped, self._slots.counts_before(one, step.statement, other)])


def _always(step: Description, claim: Claim) -> Obligation:
    return Obligation(Need.CLAIM, step, step, [deny(claim)])


def _awaits_previous(slot: Slot) -> Claim:
    return isinstance(operation_of(slot.step.statement), s.AwaitPrevious)


def _in_async_proxy(statement: Acting) -> bool:
    queue = queue_of(statement)
    return queue is not None and queue.in_async_proxy


def _are_atomic_alike(one: s.Access, other: s.Access) -> bool:
    reach = all(each.strong and each.strong.scope.covers(s.Scope.GPU) for each in (one, other))
    return reach and one.width == other.width and one.queue is not None and one.queue is other.queue
