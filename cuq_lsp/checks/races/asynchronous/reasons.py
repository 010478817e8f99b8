"""Says why the waits of a witness do not order two accesses, and what is wrong with a use of a gate."""

from cuq_lsp.base.words import counted
from cuq_lsp.checks.common.timeline import Timeline
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.program import LARGEST_COUNT, WARP_SIZE, WARPGROUP_SIZE
from cuq_lsp.search.gate_state import NAMED_BARRIERS, Misuse
from cuq_lsp.search.witness import Act, Event

_MISUSES = {
    Misuse.NOT_OPEN: "it is not initialised, or no longer",
    Misuse.UNORDERED_OPEN: "nothing orders its initialisation before that",
    Misuse.OPEN_TWICE: "it is already initialised, and has not been invalidated",
    Misuse.NO_SUCH_BARRIER: f"a block has only the barriers 0 to {NAMED_BARRIERS - 1}",
    Misuse.ARRIVES_TWICE: "it has already arrived in this round",
    Misuse.WAITS_UNARRIVED: "it has not arrived there",
    Misuse.OUT_OF_REACH: "a thread may only arrive at another block's mbarrier, and only within its cluster",
}


def misuse_text(text: WitnessText, other: Event, event: Event) -> str:
    assert event.misuse is not None and event.found is not None
    found, gate = event.found, text.timeline.gate(event)
    match event.misuse:
        case Misuse.BAD_COUNT if gate and gate.buffer is None:
            return f"its count of {event.operands[2]} threads is not a positive multiple of 32"
        case Misuse.BAD_COUNT:
            return f"the count must lie between 1 and {LARGEST_COUNT}"
        case Misuse.COUNTS_DIFFER:
            return f"it counts {event.operands[2]} threads, and {text.who(other)} counts {found.expected}"
        case Misuse.TOO_MANY_ARRIVALS:
            return f"phase {found.phase} expects only {counted(found.expected, 'arrival')}"
        case Misuse.TOO_MANY_BYTES:
            owed = found.owed_bytes + event.operands[3]
            return f"that takes its count of bytes to {owed}, and it can hold only {LARGEST_COUNT} either way"
        case Misuse.UNOBSERVED:
            done = f"phase {found.phase - 1} is over after {counted(found.expected, 'arrival')}"
            return f"{done}, and no wait has seen that before this arrival falls into the next"
    return _MISUSES[event.misuse]


def why_unfinished(text: WitnessText, issue: int, other: int) -> str:
    """Empty if the trouble is not that nobody has waited for the asynchronous access."""
    timeline, event = text.timeline, text.timeline.events[issue]
    queue, agent = timeline.queue(event), text.agent(event)
    assert queue is not None
    if queue is s.Queue.BULK_LOADS:
        return _why_not_landed(text, issue, other)
    if timeline.after(issue, lambda each: _signals_end(timeline.operation(each), queue)):
        return why_unordered(text, issue, other)
    drain = latest_drain(timeline, issue)
    if drain is None:
        has_met = timeline.after(issue, timeline.hands_over)
        return f"no wait for the {agent} comes first" + (
            ", and a barrier does not finish it" if has_met else ""
        )
    wait, group = timeline.operation(timeline.events[drain]), timeline.commits(issue, queue)
    assert isinstance(wait, s.Drain)
    if timeline.commits(drain, queue) == group:
        return f"the {agent} is in no committed group, so the wait does not cover it"
    if timeline.commits(drain, queue) - wait.pending <= group:
        return f"the wait leaves {counted(wait.pending, 'group')} in flight, and with that this {agent}"
    if wait.reads_only and event.act is not Act.LOAD:
        return f"the wait covers only what the {agent} reads"
    return f"only its own thread waits for the {agent}, and no barrier follows that wait"


def latest_drain(timeline: Timeline, issue: int) -> int | None:
    """The last wait for a group of its queue by the thread that issued an access."""
    queue = timeline.queue(timeline.events[issue])

    def drains(event: Event) -> bool:
        operation = timeline.operation(event)
        return isinstance(operation, s.Drain) and operation.queue is queue

    return next(reversed(timeline.after(issue, drains)), None)


def is_released_by_another_warp(timeline: Timeline, read: int, write: int) -> bool:
    """One of the same warpgroup has waited for the group of a `wgmma`, and then made an arrival at an
    mbarrier that the writer has waited for.
    """
    reader, group = timeline.events[read].thread, timeline.commits(read, s.Queue.MATRIX)
    waits = [timeline.events[at] for at in timeline.before(write, timeline.is_wait)]

    def is_awaited(event: Event) -> bool:
        gate, thread = timeline.gate(event), event.thread
        return (
            gate is not None
            and gate.buffer is not None
            and timeline.is_arrival(event)
            and (thread.block, thread.rank // WARPGROUP_SIZE) == (reader.block, reader.rank // WARPGROUP_SIZE)
            and thread.rank // WARP_SIZE != reader.rank // WARP_SIZE
            and any(timeline.gate(each) == gate and each.phase >= event.phase for each in waits)
        )

    def covers(at: int) -> bool:
        wait = timeline.operation(timeline.events[at])
        if not isinstance(wait, s.Drain) or wait.queue is not s.Queue.MATRIX:
            return False
        return timeline.commits(at, wait.queue) - wait.pending > group

    arrivals = (at for at, event in enumerate(timeline.events[:write]) if is_awaited(event))
    return any(covers(at) for arrival in arrivals for at in timeline.before(arrival, timeline.operation))


def early_arrival(timeline: Timeline, own: int, other: int) -> int | None:
    """An arrival just before one access, which the thread of the other has waited for."""
    last = timeline.before(own, lambda each: timeline.is_wait(each) or timeline.hands_over(each))
    if not last or not timeline.is_arrival(arrival := timeline.events[last[0]]):
        return None
    waits = (timeline.events[at] for at in timeline.before(other, timeline.is_wait))
    is_awaited = any(_at_one_gate(timeline, each, arrival) and each.phase == arrival.phase for each in waits)
    return last[0] if is_awaited and not timeline.queue(timeline.events[own]) else None


def has_stale_wait(text: WitnessText, one: int, other: int) -> bool:
    return bool(_stale_wait(text, one, other) or _stale_wait(text, other, one))


def why_unordered(text: WitnessText, earlier: int, later: int) -> str:
    """Empty if no gate has a part in it."""
    for own, other in ((later, earlier), (earlier, later)):
        if reason := _stale_wait(text, own, other) or _arrives_early(text, own, other):
            return reason
    timeline = text.timeline
    for own, other in ((later, earlier), (earlier, later)):
        orders = timeline.before(own, lambda each: timeline.is_wait(each) or timeline.is_barrier(each))
        if orders and timeline.is_wait(wait := timeline.events[orders[0]]) and wait.phase >= 0:
            waited = f"{text.name(wait.thread)} has waited for {text.operations.phase(wait)}"
            return f"{waited}, which can end before that {_noun(timeline.events[other])}"
    return ""


def _why_not_landed(text: WitnessText, issue: int, other: int) -> str:
    timeline, landing = text.timeline, text.timeline.landing(issue)
    if landing is None:
        return ""
    signal, who = timeline.events[landing], text.name(timeline.events[other].thread)
    waits = timeline.before(
        other, lambda each: timeline.is_wait(each) and _at_one_gate(timeline, each, signal)
    )
    seen = timeline.events[waits[0]].phase if waits else -1
    ends = f"the copy ends in {text.operations.phase(signal)}"
    if signal.found and seen < signal.phase and waits and signal.found.owed_bytes + signal.operands[3] < 0:
        return f"{ends}, which does not expect its {-signal.operands[3]} bytes"
    if reason := _stale_wait(text, other, issue):
        return reason
    return f"{ends}, and {who} has not waited for that" if seen < signal.phase else ""


def _stale_wait(text: WitnessText, own: int, other: int) -> str:
    """The last wait before an access passed without a new phase."""
    timeline = text.timeline
    waits = [timeline.events[at] for at in timeline.before(own, timeline.is_wait)]
    if not waits or timeline.events[own].act is not Act.LOAD:
        return ""
    who, gate = text.name(waits[0].thread), text.operations.gate(waits[0])
    if waits[0].phase < 0:
        return f"a wait for parity 1 passes at once while {gate} is in its first phase"
    previous = next((each for each in waits[1:] if _at_one_gate(timeline, each, waits[0])), None)
    if previous and previous.phase == waits[0].phase and timeline.events[other].act is not Act.LOAD:
        return f"{who} waits at {gate} for the same parity as before, so phase {previous.phase} lets it pass"
    return ""


def _arrives_early(text: WitnessText, own: int, other: int) -> str:
    if (arrival := early_arrival(text.timeline, own, other)) is None:
        return ""
    event, gate = text.timeline.events[own], text.operations.gate(text.timeline.events[arrival])
    return f"{text.name(event.thread)} arrives at {gate} before its {_noun(event)}, and not after it"


def _at_one_gate(timeline: Timeline, one: Event, other: Event) -> bool:
    return timeline.gate(one) == timeline.gate(other)


def _signals_end(operation: s.AsyncOperation | None, queue: s.Queue) -> bool:
    return isinstance(operation, s.Signal) and operation.after is queue


def _noun(event: Event) -> str:
    return "read" if event.act is Act.LOAD else "write"
