"""The interpreter's asynchronous operations. Each acquires and releases, and there is only one proxy."""

from collections import defaultdict
from math import prod

from cuq_lsp.kernel import stmt
from tests.mutation.clocks import Agent, joined


class Misused(Exception):
    """Stops the thread. Only races count here."""


class _Gate:
    def __init__(self, expected=0):
        self.expected, self.arrived, self.bytes, self.phase = expected, 0, 0, 0
        self.offered, self.completed, self.waiters = {}, {}, []
        self.arrivals = {}  # the phase of each thread's latest


class Operations:
    def __init__(self, kernel, launch, ready):
        self.cluster, self.members, self.ready = kernel.cluster, kernel.cluster * prod(launch.block), ready
        self.gates, self.queues, self.groups = {}, defaultdict(Agent), defaultdict(list)

    def agent(self, thread, queue):
        """Who makes an access. The accesses of one thread's queue are taken to be in order."""
        if queue is None:
            return thread
        self.queues[thread, queue].acquire(thread.released())
        return self.queues[thread, queue]

    def run(self, thread, operation, operands):
        """Yields while the thread waits."""
        match operation:
            case stmt.Commit(queue):
                self.groups[thread, queue].append(self.queues[thread, queue].released())
            case stmt.Drain(queue, pending) if len(self.groups[thread, queue]) > pending:
                thread.acquire(self.groups[thread, queue][-1 - pending])
            case stmt.ClusterArrive():
                self._signal(thread, self._cluster_gate(thread), thread, 1, 0)
            case stmt.ClusterWait():
                yield from self._wait(thread, self._cluster_gate(thread), None)
            case stmt.Open() | stmt.Signal() | stmt.Await():
                yield from self._at_gate(thread, operation, *operands)

    def leave(self, thread):
        """The cluster's barrier does not wait for a thread that has returned."""
        gate = self._cluster_gate(thread)
        gate.expected -= 1
        gate.arrived -= gate.arrivals.get(thread) == gate.phase
        if self.cluster > 1:
            self._signal(thread, gate, thread, 0, 0)

    def _cluster_gate(self, thread):
        return self.gates.setdefault(thread.name.block // self.cluster, _Gate(self.members))

    def _at_gate(self, thread, operation, distance, offset, amount, more_bytes):
        key = operation.buffer, thread.name.block + distance, offset
        if isinstance(operation, stmt.Open) or (operation.buffer is None and key not in self.gates):
            self.gates[key] = _Gate(amount)
        if key not in self.gates or getattr(operation, "leaving", False):
            raise Misused
        gate = self.gates[key]
        if isinstance(operation, stmt.Await):
            yield from self._wait(thread, gate, amount % 2 if operation.by_parity else None)
        elif isinstance(operation, stmt.Signal) and operation.buffer is None:
            gate.expected = amount
            self._signal(thread, gate, thread, 1, 0)
        elif isinstance(operation, stmt.Signal):
            self._signal(thread, gate, self.agent(thread, operation.after), amount, more_bytes)

    def _signal(self, thread, gate, agent, arrivals, more_bytes):
        gate.offered = joined([gate.offered, agent.released()])
        gate.arrived += arrivals
        gate.bytes += more_bytes
        gate.arrivals[thread] = gate.phase
        if gate.arrived == gate.expected and not gate.bytes:
            gate.completed, gate.arrived, gate.phase = gate.offered, 0, gate.phase + 1
            self.ready += gate.waiters
            gate.waiters = []

    def _wait(self, thread, gate, parity):
        while (
            gate.arrivals.get(thread, gate.phase) == gate.phase
            if parity is None
            else gate.phase % 2 == parity
        ):
            gate.waiters.append(thread)
            yield "parked"
        thread.acquire(gate.completed)
