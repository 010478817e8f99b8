"""What decides how a thread goes round each loop. The rest may change without bringing its end nearer."""

from dataclasses import dataclass
from functools import lru_cache

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.dataflow import Arbitrary, BufferValue, DataFlow
from cuq_lsp.kernel.liveness import Liveness
from cuq_lsp.kernel.walk import assigned, statements
from cuq_lsp.search.machine.static_facts import StaticFacts

# A block barrier is None.
MeetingKind = s.Collective | None


@dataclass(frozen=True, eq=False)
class LoopControl:
    loop: s.Loop
    carried: tuple[int, ...]  # the deciding registers that one trip leaves to the next
    buffers: frozenset[int]  # the deciding buffers
    ignored: frozenset[int]  # the other registers that it assigns
    changed: frozenset[int]  # the other buffers that it writes
    meetings: frozenset[MeetingKind]
    is_scheduled: bool  # other threads may run while it does


def meeting_kind(meeting: s.Meet) -> MeetingKind:
    return None if meeting.mask is None else meeting.collective


@lru_cache(maxsize=8)
def loop_controls(facts: StaticFacts) -> dict[int, LoopControl]:
    """By `id`. A loop that steers by an arbitrary value, or by one from a meeting, has none.

    Nor has one with an asynchronous operation.
    """
    liveness = Liveness(facts.kernel.body)
    controls = {}
    for loop in (stmt for stmt in facts.statements if isinstance(stmt, s.Loop)):
        inside = list(statements(loop.body))
        deciding = (
            DataFlow(loop.body)
            .slice(each for each in inside if isinstance(each, s.If | s.Assume | s.Meet))
            .values
        )
        if Arbitrary() in deciding or any(isinstance(each, s.Operate) for each in inside):
            continue
        buffers = frozenset(each.buffer for each in deciding if isinstance(each, BufferValue))
        updated = {
            each.target for each in inside if isinstance(each, s.Update) and each.access.buffer in buffers
        }
        written = {each.access.buffer for each in inside if isinstance(each, s.Store | s.Update)}
        registers = assigned(loop.body)
        controls[id(loop)] = LoopControl(
            loop,
            tuple(sorted(each for each in registers & liveness.at_merge(loop) if each in deciding)),
            buffers,
            frozenset(each for each in registers - updated if each not in deciding),
            frozenset(written - buffers),
            frozenset(meeting_kind(each) for each in inside if isinstance(each, s.Meet)),
            any(map(facts.is_scheduled, inside)),
        )
    return controls
