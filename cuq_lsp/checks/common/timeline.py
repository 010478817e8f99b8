"""What the threads of a witness did around an asynchronous access or an operation on a gate."""

from collections import defaultdict
from collections.abc import Callable
from math import gcd

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import Kernel, Space, Thread
from cuq_lsp.kernel.walk import access_of, by_site
from cuq_lsp.search.gate_state import Gate
from cuq_lsp.search.witness import Act, Event, Witness

_ACCESSES = (Act.LOAD, Act.STORE, Act.UPDATE)
_MOST_STAGES = 16


class Timeline:
    """Events are named by their positions."""

    def __init__(self, kernel: Kernel, witness: Witness) -> None:
        self.events = witness.events
        self._kernel, self._statements = kernel, by_site(kernel.body)
        self._stage_sizes: dict[int, int | None] = {}  # by buffer
        self._by_thread: defaultdict[Thread, list[int]] = defaultdict(list)
        for position, event in enumerate(self.events):
            self._by_thread[event.thread].append(position)

    def operation(self, event: Event) -> s.AsyncOperation | None:
        stmt = self._statements[event.site] if event.act is Act.OPERATE else None
        return stmt.operation if isinstance(stmt, s.Operate) else None

    def access(self, event: Event) -> s.Access | None:
        return access_of(self._statements[event.site]) if event.act in _ACCESSES else None

    def queue(self, event: Event) -> s.Queue | None:
        access = self.access(event)
        return access.queue if access else None

    def gate(self, event: Event) -> Gate | None:
        if not isinstance(operation := self.operation(event), s.GateOperation):
            return None
        return Gate(operation.buffer, event.thread.block + event.operands[0], event.operands[1])

    def host(self, event: Event) -> int:
        """The block whose shared memory it concerns, or else its own."""
        if gate := self.gate(event):
            return gate.owner
        access = self.access(event)
        share = access and self._kernel.buffers[access.buffer].share
        return event.offset // share if share else event.thread.block

    def is_wait(self, event: Event) -> bool:
        return isinstance(self.operation(event), s.Await | s.ClusterWait)

    def is_arrival(self, event: Event) -> bool:
        """One that the thread itself makes, at a gate or at the cluster's barrier."""
        operation = self.operation(event)
        if isinstance(operation, s.Signal):
            return operation.after is None and event.operands[2] > 0
        return isinstance(operation, s.ClusterArrive)

    def is_barrier(self, event: Event) -> bool:
        stmt = self._statements[event.site] if event.act is Act.ARRIVE else None
        return isinstance(stmt, s.Meet) and (stmt.mask is None or stmt.collective is s.Collective.SYNC)

    def hands_over(self, event: Event) -> bool:
        return self.is_barrier(event) or self.is_arrival(event)

    def before(self, position: int, such: Callable[[Event], object]) -> list[int]:
        """In the same thread, the latest first."""
        own = reversed(self._by_thread[self.events[position].thread])
        return [at for at in own if at < position and such(self.events[at])]

    def after(self, position: int, such: Callable[[Event], object]) -> list[int]:
        """In the same thread, in order."""
        own = self._by_thread[self.events[position].thread]
        return [at for at in own if at > position and such(self.events[at])]

    def commits(self, position: int, queue: s.Queue) -> int:
        """How many groups its thread has committed. That is the number of the group that an access joins."""
        return len(self.before(position, lambda event: self.operation(event) == s.Commit(queue)))

    def landing(self, position: int) -> int | None:
        """The signal with which a bulk load ends."""

        def lands(event: Event) -> bool:
            operation = self.operation(event)
            return isinstance(operation, s.Signal) and operation.after is s.Queue.BULK_LOADS

        is_load = self.queue(self.events[position]) is s.Queue.BULK_LOADS
        return next(iter(self.after(position, lands)), None) if is_load else None

    def stage(self, position: int) -> int | None:
        """If some thread fills equal parts of this shared buffer by turns, the part that is accessed."""
        event = self.events[position]
        if (access := self.access(event)) is None:
            return None
        buffer = self._kernel.buffers[access.buffer]
        size = buffer.share or (buffer.size if buffer.space is Space.SHARED else None)
        if size and access.buffer not in self._stage_sizes:
            self._stage_sizes[access.buffer] = self._stage_size(access.buffer, size)
        return event.offset % size // part if size and (part := self._stage_sizes[access.buffer]) else None

    def _stage_size(self, buffer: int, size: int) -> int | None:
        for thread in self._by_thread:
            turns = self._turns(thread, buffer, size)
            part = gcd(*(min(turn) - min(turns[0]) for turn in turns))
            is_ring = part and size % part == 0 and size // part <= _MOST_STAGES
            if is_ring and all(min(turn) // part == max(turn) // part for turn in turns):
                return part
        return None

    def _turns(self, thread: Thread, buffer: int, size: int) -> list[list[int]]:
        """The offsets that a thread writes, cut wherever it commits a group or signals a gate."""
        turns: list[list[int]] = [[]]
        for event in map(self.events.__getitem__, self._by_thread[thread]):
            operation, access = self.operation(event), self.access(event)
            if isinstance(operation, s.Commit) or self.is_arrival(event):
                turns.append([])
            elif access and access.buffer == buffer and event.act is Act.STORE:
                turns[-1].append(event.offset % size)
        return [turn for turn in turns if turn]
