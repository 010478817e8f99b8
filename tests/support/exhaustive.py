"""Every execution of a tiny launch, judged by the relations of `coq/Ptx/Model.v` written out in full.

It shares nothing with the search but the meaning of expressions, and cares nothing for speed.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, product
from math import prod

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.program import Space, Thread


@dataclass(eq=False)
class Event:
    thread: Thread
    stmt: object
    footprint: tuple = ()  # place, offset, width
    written: int = 0
    sources: tuple = ()
    partners: tuple = ()  # for an arrival that has been released, the arrivals that it waited for

    @property
    def reads(self):
        return isinstance(self.stmt, stmt.Load | stmt.Update)

    @property
    def writes(self):
        return isinstance(self.stmt, stmt.Store | stmt.Update)

    @property
    def is_fence(self):
        return isinstance(self.stmt, stmt.Fence)

    @property
    def strong(self):
        return self.stmt.strong if self.is_fence else self.stmt.access.strong if self.footprint else None

    @property
    def bytes(self):
        place, offset, width = self.footprint or (None, 0, 0)
        return [(place, at) for at in range(offset, offset + width)]


def violates(kernel, launch, most_rounds=64):
    """Whether some execution races or diverges. A loop is followed for `most_rounds` rounds."""
    pending, seen = [()], set()
    while pending:
        choices = pending.pop()
        execution = _Execution(kernel, launch, most_rounds)
        options = execution.follow(choices)
        if (state := execution.state()) in seen:
            continue
        seen.add(state)
        if options:
            pending += [(*choices, option) for option in options]
        elif execution.diverges or _Graph(execution.events).has_race():
            return True
    return False


class _Leave(Exception):
    """Holds the label of a block, or None to stop the thread."""


class _Execution:
    def __init__(self, kernel, launch, most_rounds):
        self.kernel, self.launch, self.most_rounds = kernel, launch, most_rounds
        self.events, self.writes, self.diverges = [], defaultdict(list), False
        self.threads = [Thread(*at) for at in product(range(prod(launch.grid)), range(prod(launch.block)))]
        self.code = {thread: self.thread(thread) for thread in self.threads}
        self.poised, self.waiting, self.returned = {}, {}, set()

    def follow(self, choices):
        """Gives the choices that could come next: a thread, and the write that its strong load reads."""
        for thread in self.threads:
            self.resume(thread, None)
        for thread, source in choices:
            self.resume(thread, self.perform(self.poised.pop(thread), source))
        return [(thread, source) for thread, event in self.poised.items() for source in self.sources(event)]

    def state(self):
        """Equal for two schedules with the same sources and the same order of writes and of fences."""
        names, own = {}, defaultdict(list)
        for event in self.events:
            names[event] = event.thread, len(own[event.thread])
            own[event.thread].append(event)
        fences = [event for event in self.events if event.is_fence and event.strong.order is stmt.Order.SC]
        orders = frozenset(tuple(map(names.get, order)) for order in (fences, *self.writes.values()) if order)
        return orders, frozenset((names[event], frozenset(map(names.get, event.sources))) for event in names)

    def sources(self, event):
        """How many of the writes to its bytes a read may take into account."""
        if not isinstance(event.stmt, stmt.Load):
            return [None]
        writes = self.writes[event.bytes[0]]
        graph = _Graph([*self.events, event])
        known = [count for count, write in enumerate(writes, 1) if graph.cause(write, event)]
        return range(max(known, default=0), len(writes) + 1)

    def resume(self, thread, value):
        while True:
            try:
                event = self.code[thread].send(value)
            except StopIteration:
                return self.release()
            if isinstance(event.stmt, stmt.Meet):
                self.events.append(event)
                self.waiting[thread] = event
                return self.release()
            if event.strong and not (event.is_fence and event.strong.order is not stmt.Order.SC):
                self.poised[thread] = event
                return None
            value = self.perform(event, None)

    def release(self):
        for one, other in combinations(self.waiting.values(), 2):
            mutual = other.thread in _named(one, self.threads) and one.thread in _named(other, self.threads)
            self.diverges |= mutual and _group(one) != _group(other)
        for event in self.waiting.values():
            live = [thread for thread in _named(event, self.threads) if thread not in self.returned]
            if all(
                thread in self.waiting and _group(self.waiting[thread]) == _group(event) for thread in live
            ):
                arrivals = tuple(self.waiting.pop(thread) for thread in live)
                for arrival in arrivals:
                    arrival.partners = arrivals
                for arrival in arrivals:
                    self.resume(arrival.thread, 0)
                return

    def perform(self, event, count):
        found = [(self.writes[byte][:count] or [None])[-1] for byte in event.bytes] if event.reads else []
        event.sources = tuple({write for write in found if write})
        value = int.from_bytes(bytes(map(self.byte_of, found, event.bytes)), "little")
        if event.writes:
            event.written = event.written(value)
            for byte in event.bytes:
                self.writes[byte].append(event)
        self.events.append(event)
        return value

    def byte_of(self, write, byte):
        place, offset = byte
        if write:
            return write.written >> 8 * (offset - write.footprint[1]) & 255
        for cell in reversed((*self.launch.memory, *self.kernel.initially)):
            at = offset % cell.width if cell.offset is None else offset - cell.offset
            if place == (cell.buffer,) and 0 <= at < cell.width:
                return cell.value >> 8 * at & 255
        return 0

    def thread(self, thread):
        try:
            yield from self.body(self.kernel.body, thread, defaultdict(int))
        except _Leave as leave:
            if leave.args[0] is None:
                return
        self.returned.add(thread)

    def body(self, body, thread, registers):
        def value(expr, changes=None):
            known = registers | (changes or {})
            return evaluate(
                expr,
                lambda at: known[at.index] if isinstance(at, Var) else launch_value(at, self.launch, thread),
            )

        for each in body:
            match each:
                case stmt.Assign(target, expr):
                    registers[target] = value(expr)
                case stmt.Assume(_, condition) if not value(condition):
                    raise _Leave(None)
                case stmt.If(_, condition, then, otherwise):
                    yield from self.body(then if value(condition) else otherwise, thread, registers)
                case stmt.Loop(_, inner):
                    for _ in range(self.most_rounds):
                        yield from self.body(inner, thread, registers)
                    raise _Leave(None)
                case stmt.Block(label, inner):
                    try:
                        yield from self.body(inner, thread, registers)
                    except _Leave as leave:
                        if leave.args[0] != label:
                            raise
                case stmt.Exit(label):
                    raise _Leave(label)
                case stmt.Return():
                    raise _Leave("the kernel")
                case stmt.Fence():
                    yield Event(thread, each)
                case stmt.Meet(_, mask):
                    yield Event(thread, each, written=None if mask is None else value(mask))
                case stmt.Load(_, target, access):
                    registers[target] = yield Event(thread, each, self.footprint(access, thread, value))
                case stmt.Store(_, access, expr):
                    written = value(expr)
                    yield Event(
                        thread, each, self.footprint(access, thread, value), lambda _, new=written: new
                    )
                case stmt.Update(_, target, access, expr):
                    footprint = self.footprint(access, thread, value)
                    registers[target] = yield Event(
                        thread, each, footprint, lambda old, new=expr, at=target: value(new, {at: old})
                    )

    def footprint(self, access, thread, value):
        owners = {Space.GLOBAL: (), Space.SHARED: (thread.block,), Space.LOCAL: (thread,)}
        place = (access.buffer, *owners[self.kernel.buffers[access.buffer].space])
        return place, value(access.offset), access.width


def _group(arrival):
    """`written` holds a warp barrier's mask."""
    return (arrival.stmt.site, None) if arrival.written is None else (None, arrival.written)


def _named(arrival, threads):
    mask = -1 if arrival.written is None else arrival.written
    return [each for each in threads if each.block == arrival.thread.block and mask >> each.rank & 1]


class _Graph:
    """Every edge of base causality goes forwards in `events`, so one pass closes it."""

    def __init__(self, events):
        self.events = events
        self.earlier, self.observed, self.before = {}, {}, {}
        own = defaultdict(list)
        for position, event in enumerate(events):
            self.earlier[event] = list(own[event.thread])
            own[event.thread].append(event)
            direct = [write for write in event.sources if _morally_strong(write, event)]
            self.observed[event] = {*direct, *(far for write in direct for far in self.observed[write])}
            previous = self.earlier[event][-1:]
            edges = [*previous, *(partner for arrival in previous for partner in arrival.partners)]
            if event.strong:
                edges += [first for first in events[:position] if self.synchronises(first, event)]
            self.before[event] = {*edges, *(far for edge in edges for far in self.before[edge])}

    def synchronises(self, first, last):
        if not (first.strong and _morally_strong(first, last)):
            return False
        if all(event.is_fence and event.strong.order is stmt.Order.SC for event in (first, last)):
            return True
        return any(
            self.releases(first, write)
            for read in (*self.earlier[last], last)
            if self.acquires(read, last)
            for write in self.observed[read]
        )

    def releases(self, first, write):
        alike = first.is_fence or (first.writes and first.footprint == write.footprint)
        return (
            first.strong.order.releases
            and write.strong
            and (first is write or (alike and first in self.earlier[write]))
        )

    def acquires(self, read, last):
        is_reduction = any(getattr(event.stmt, "reduction", False) for event in (read, last))
        alike = last.is_fence or (last.reads and last.footprint == read.footprint)
        return last.strong.order.acquires and read.reads and read.strong and alike and not is_reduction

    def cause(self, first, second):
        return first in self.before[second] or any(
            first in self.observed[read] for read in self.before[second]
        )

    def has_race(self):
        touching = defaultdict(list)
        for event in self.events:
            for byte in event.bytes:
                touching[byte].append(event)
        pairs = {pair for events in touching.values() for pair in combinations(events, 2)}
        return any(
            one.thread != other.thread
            and (one.writes or other.writes)
            and not _morally_strong(one, other)
            and not self.cause(one, other)
            for one, other in pairs
        )


def _morally_strong(one, other):
    def sees(event):
        return event.strong and (
            event.strong.scope > stmt.Scope.CTA or one.thread.block == other.thread.block
        )

    alike = not (one.footprint and other.footprint) or one.footprint == other.footprint
    return alike and (one.thread == other.thread or bool(sees(one) and sees(other)))


def hangs(kernel, launch, started=None, most_rounds=64):
    """Whether some interleaving of the `started` blocks ends with a thread that has not returned.

    A read that leaves its thread and memory as they were is no step, so each wait must be a single read.
    """

    def after(threads):
        execution = _Execution(kernel, launch, most_rounds)
        execution.threads = [each for each in execution.threads if started is None or each.block in started]
        for thread in execution.threads:
            execution.resume(thread, None)
        is_idle = False
        for thread in threads:
            event = execution.poised.pop(thread)
            found = execution.perform(event, None)
            execution.resume(thread, found)
            again = execution.poised.get(thread)
            is_idle = event.reads and (not event.writes or event.written == found)
            is_idle = is_idle and again is not None and (again.stmt, again.bytes) == (event.stmt, event.bytes)
        return execution, is_idle

    pending, seen = [()], set()
    while pending:
        threads = pending.pop()
        execution, _ = after(threads)
        if (state := execution.state()) not in seen:
            seen.add(state)
            steps = [(*threads, each) for each in execution.poised if not after((*threads, each))[1]]
            if not steps and len(execution.returned) < len(execution.threads):
                return True
            pending += steps
    return False
