"""The words for gates, copies and other asynchronous operations."""

from cuq_lsp.base.words import counted
from cuq_lsp.checks.common.timeline import Timeline
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import ZERO
from cuq_lsp.kernel.naming import cell_name
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import MBARRIER_BYTES
from cuq_lsp.kernel.walk import statements
from cuq_lsp.search.witness import Event

# What makes an access, by its queue.
AGENTS = {
    s.Queue.COPIES: "copy",
    s.Queue.BULK_LOADS: "bulk copy",
    s.Queue.BULK_STORES: "bulk copy",
    s.Queue.MATRIX: "wgmma",
    s.Queue.TENSOR: "tcgen05 operation",
}


def purpose(operation: s.AsyncOperation) -> str:
    """What it orders, in a sentence."""
    match operation:
        case s.Open():
            return "Initialises an mbarrier. Other threads may use it only after a barrier."
        case s.Close():
            return "Ends the life of an mbarrier."
        case s.Signal(after=s.Queue()):
            return "Tells the mbarrier when that work is done, and releases nothing else."
        case s.Signal(strong=strong) | s.ClusterArrive(strong):
            if strong and strong.order.releases:
                return f"Releases earlier accesses to those in the {_reach(strong)} who wait for this phase."
            return "Counts towards this phase, and releases nothing."
        case s.Await(strong=strong):
            if strong and strong.order.acquires:
                return (
                    f"Waits for a phase, and acquires what its arrivals from the {_reach(strong)} released."
                )
            return "Waits for a phase, and acquires nothing."
        case s.ClusterWait():
            return "Waits for every thread of the cluster to arrive, and acquires what they released."
        case s.Commit(queue):
            return f"Makes a group of each {AGENTS[queue]} that the thread has started since the last."
        case s.Drain():
            return f"Waits for {_groups(operation)} of its own. Other threads need a barrier after it."
        case s.ProxyFence():
            return "Orders earlier accesses before later bulk copies and reads by the tensor cores."
        case s.OpenFence():
            return "Lets a relaxed arrival publish the mbarriers that the thread has initialised."
        case s.AwaitPrevious():
            return "Waits until the previous grid has ended, and its writes can be seen."


def _reach(strong: s.Strong) -> str:
    return "cluster" if strong.scope.covers(s.Scope.GPU) else "block"


def _groups(drain: s.Drain) -> str:
    groups = f"all but {counted(drain.pending, 'group')}" if drain.pending else "every group"
    return f"the reads of {groups}" if drain.reads_only else groups


class OperationText:
    def __init__(self, lowered: Lowered, timeline: Timeline) -> None:
        self._lowered, self._timeline = lowered, timeline

    def gate(self, event: Event) -> str:
        """ "`full[1]`", "barrier 3" or "the cluster barrier"."""
        gate = self._timeline.gate(event)
        if gate is None:
            return "the cluster barrier"
        if gate.buffer is None:
            return f"barrier {gate.offset}"
        operations = (each for each in statements(self._lowered.kernel.body) if isinstance(each, s.Operate))
        alone = all(each.operands[1] == ZERO for each in operations if each.operation == s.Open(gate.buffer))
        name = cell_name(self._lowered.buffer_origins[gate.buffer], gate.offset, MBARRIER_BYTES, alone=alone)
        return f"`{name.removeprefix('*')}`{self.elsewhere(event)}"

    def elsewhere(self, event: Event) -> str:
        host = self._timeline.host(event)
        return "" if host == event.thread.block else f" in block {host}"

    def phase(self, event: Event) -> str:
        """ "phase 2 of `full[1]`". A barrier goes through rounds."""
        return f"{self._phase_alone(event)} of {self.gate(event)}"

    def does(self, event: Event) -> str:
        """ "arrives at `empty[0]`"."""
        match self._timeline.operation(event):
            case s.Open():
                return f"initialises {self.gate(event)} for {counted(event.operands[2], 'arrival')}"
            case s.Close():
                return f"invalidates {self.gate(event)}"
            case s.Signal(after=s.Queue.BULK_LOADS):
                return f"delivers {-event.operands[3]} bytes to {self.gate(event)}"
            case s.Signal(after=s.Queue()):
                return f"arrives at {self.gate(event)} once its asynchronous work is done"
            case s.Signal() if event.operands[2] < 0:
                return f"adds a pending arrival to {self.gate(event)}"
            case s.Signal() if not event.operands[2]:
                return f"expects {event.operands[3]} bytes at {self.gate(event)}"
            case s.Signal() if event.operands[3]:
                return f"arrives at {self.gate(event)}, expecting {event.operands[3]} bytes"
            case s.Signal() | s.ClusterArrive():
                return f"arrives at {self.gate(event)}"
            case s.Await() | s.ClusterWait():
                return f"waits at {self.gate(event)}"
            case s.Commit():
                return "commits a group"
            case s.Drain() as drain:
                return f"waits for {_groups(drain)}"
            case s.AwaitPrevious():
                return "waits for the previous grid"
        return self._lowered.origins[event.site].operation

    def kind(self, event: Event) -> str:
        """Of its step in a trace."""
        match self._timeline.operation(event):
            case s.Await() | s.ClusterWait() | s.Drain() | s.AwaitPrevious():
                return "wait"
            case s.ProxyFence() | s.OpenFence():
                return "fence"
            case s.Commit():
                return "commit"
        return "signal"

    def small_print(self, position: int) -> list[str]:
        """The stage, the group and the phase that an event belongs to."""
        timeline = self._timeline
        event = timeline.events[position]
        operation, queue = timeline.operation(event), timeline.queue(event)
        if isinstance(operation, s.Signal | s.Await | s.ClusterArrive | s.ClusterWait):
            return [self._phase_alone(event)] if event.phase >= 0 else ["passes at once"]
        if isinstance(operation, s.Commit):
            return [f"group {timeline.commits(position, operation.queue)}"]
        stage = timeline.stage(position)
        phrases = [] if stage is None else [f"stage {stage}"]
        if queue in (s.Queue.COPIES, s.Queue.BULK_STORES, s.Queue.MATRIX) and queue:
            phrases.append(f"group {timeline.commits(position, queue)}")
        return phrases

    def _phase_alone(self, event: Event) -> str:
        gate = self._timeline.gate(event)
        return f"{'phase' if gate and gate.buffer is not None else 'round'} {event.phase}"
