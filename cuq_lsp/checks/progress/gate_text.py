"""Says who waits at a gate for ever, what that still lacks, and where the other threads are."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import prod

from cuq_lsp.base.spans import Span
from cuq_lsp.base.words import counted
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.common.wording import kernel_frames, sentence
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import WARP_SIZE, Space, Thread
from cuq_lsp.report.findings import Related, Trace
from cuq_lsp.rust import Compiled
from cuq_lsp.search.witness import Act, Event, Witness

_MOST_THREADS = 4
_MISSED = "it is two phases behind, where the parity is the same again"
_DESERTED = "PTX lets a barrier go on if all who are missing have exited, which Cuq does not follow further."
_DRIFTED = "It has to fall that far behind its own warp, which PTX allows and a warp barrier rules out."


class GateText(WitnessText):
    def __init__(self, compiled: Compiled, lowered: Lowered, witness: Witness) -> None:
        assert witness.standstill is not None
        self._waits, self._blocked = witness.standstill.waiting, dict(witness.standstill.blocked)
        self._members = len(witness.standstill.started) * prod(witness.launch.block)
        # The waits that never end are shown as if they were events.
        super().__init__(compiled, lowered, replace(witness, events=witness.events + self._waits))
        self._last = {event.thread: position for position, event in enumerate(self._witness.events)}
        self._wait = min(self._waits, key=self._remoteness)

    @property
    def site(self) -> int:
        return self._wait.site

    @property
    def buffer(self) -> str | None:
        gate = self.timeline.gate(self._wait)
        return None if gate is None or gate.buffer is None else self._lowered.buffer_origins[gate.buffer].name

    @property
    def caveat(self) -> str:
        if self._lags_behind_its_warp():
            return _DRIFTED
        gate, block = self.timeline.gate(self._wait), self._wait.thread.block
        gates = {self.timeline.gate(each) for each in self._waits if each.thread.block == block}
        is_alone = gates == {gate} and all(thread.block != block for thread in self._blocked)
        has_left = any(each.act is Act.RETURN and each.thread.block == block for each in self._witness.events)
        return _DESERTED if gate and gate.buffer is None and is_alone and has_left else ""

    def place(self) -> Span | None:
        return self.span(self._wait)

    def message(self) -> str:
        wait = self._wait
        lack = f"{self.name(wait.thread)} waits for ever for {self.operations.phase(wait)}, {self._lack()}"
        return sentence(f"{lack}: {self._same_parity() or self._about_the_others()}")

    def related(self) -> Iterator[Related]:
        for thread in self._representatives():
            event = self._witness.events[self._last[thread]]
            if event.act is not Act.RETURN and (span := self.span(event)) and span != self.place():
                yield Related(span, self.one_side(event))
        gate = self.timeline.gate(self._wait)
        used = [each for each in self._witness.events if gate and self.timeline.gate(each) == gate]
        # Of a kind that the execution shows at this very gate, the others are left out.
        kinds = {type(self.timeline.operation(each)) for each in used}
        for site, stmt in self._statements.items():
            operation = stmt.operation if isinstance(stmt, s.Operate) else None
            if type(operation) in kinds and all(each.site != site for each in used):
                continue
            is_own = gate and isinstance(operation, s.Open | s.Signal) and operation.buffer == gate.buffer
            if is_own or (gate is None and isinstance(operation, s.ClusterArrive)):
                frames = kernel_frames(self._compiled, self._lowered.origins[site].frames)
                words = "it is initialised here" if isinstance(operation, s.Open) else "this may signal it"
                yield from (Related(span, words) for span in frames[:1] if span != self.place())

    def picture(self) -> Trace:
        threads = sorted(self._representatives())
        ends = {self._last[thread] for thread in threads}
        positions = self._shown_events(threads, ends)
        numbers = {position: number for number, position in enumerate(positions)}
        stuck = {at for at in ends if self._witness.events[at].act is not Act.RETURN}
        steps = tuple(replace(self._step(at, threads, numbers), in_violation=at in stuck) for at in positions)
        others = self._members - len(threads)
        omitted = counted(others, "other thread") if others else ""
        return Trace(self.launch(), tuple(map(self._trace_thread, threads)), steps, None, omitted)

    def _remoteness(self, wait: Event) -> tuple[object, ...]:
        """Nearest to the cause are missing bytes, a count that is partly met, an early wait, a producer."""
        assert wait.found is not None
        return (
            not wait.found.owed_bytes,
            not wait.found.arrived,
            wait.phase,
            not self._fills(wait.site),
            wait.thread,
        )

    def _fills(self, site: int) -> bool:
        """Whether the next access to shared memory in the text is a write."""
        for stmt in (stmt for at, stmt in self._statements.items() if at > site):
            if isinstance(stmt, s.MemoryStmt):
                buffer = self._lowered.kernel.buffers[stmt.access.buffer]
                if buffer.share or buffer.space is Space.SHARED:
                    return not isinstance(stmt, s.Load)
        return False

    def _lags_behind_its_warp(self) -> bool:
        """It has missed a phase that another lane has seen."""
        wait, timeline = self._wait, self.timeline
        passed = (
            each
            for each in timeline.events[: -len(self._waits)]
            if each.site == wait.site
            and each.act is Act.OPERATE
            and timeline.gate(each) == timeline.gate(wait)
        )
        own = (wait.thread.block, wait.thread.rank // WARP_SIZE)
        counts = Counter(
            each.thread for each in passed if (each.thread.block, each.thread.rank // WARP_SIZE) == own
        )
        return max(counts.values(), default=0) > counts[wait.thread] and self._same_parity() == _MISSED

    def _lack(self) -> str:
        found = self._wait.found
        assert found is not None
        if found.arrived == found.expected and found.owed_bytes > 0:
            return f"which still expects {counted(found.owed_bytes, 'byte')}"
        if found.arrived == found.expected and found.owed_bytes:
            return f"which has had {counted(-found.owed_bytes, 'byte')} more than it expects"
        return f"which has had {found.arrived} of {counted(found.expected, 'arrival')}"

    def _same_parity(self) -> str:
        """A thread that has fallen a phase behind, or has not flipped its parity."""
        timeline, wait = self.timeline, self._wait
        operation, gate = timeline.operation(wait), timeline.gate(wait)
        if not (isinstance(operation, s.Await) and operation.by_parity):
            return ""
        earlier = timeline.before(
            self._last[wait.thread], lambda each: timeline.is_wait(each) and timeline.gate(each) == gate
        )
        if earlier and timeline.events[earlier[0]].operands[2] == wait.operands[2]:
            return f"it asks for parity {wait.operands[2]} twice in a row"
        if wait.phase > 1 + (timeline.events[earlier[0]].phase if earlier else -1):
            return _MISSED
        return ""

    def _about_the_others(self) -> str:
        """Counted by what they do."""
        fates = Counter(self._fate(thread) for thread in self._last)
        del fates[self._fate(self._wait.thread)]
        clauses = [
            f"{counted(number, 'thread')} {singular if number == 1 else plural}{where}"
            for (singular, plural, where), number in fates.most_common(_MOST_THREADS - 1)
        ]
        return ", and ".join(clauses) or "every thread waits for it, so nothing is left to complete it"

    def _fate(self, thread: Thread) -> tuple[str, str, str]:
        event = self._witness.events[self._last[thread]]
        if event.act is Act.RETURN:
            return "has returned", "have returned", ""
        where = f"a {self.meeting(event)}" if event.act is Act.ARRIVE else self.operations.gate(event)
        return "waits", "wait", f" at {where}"

    def _representatives(self) -> list[Thread]:
        """The waiter, the last to signal its gate, and one of those who end in each other way."""
        chosen = {self._fate(self._wait.thread): self._wait.thread}
        for thread in sorted(self._last):
            chosen.setdefault(self._fate(thread), thread)
        gate, timeline = self.timeline.gate(self._wait), self.timeline
        signals = [
            e.thread for e in timeline.events if gate and timeline.gate(e) == gate and not timeline.is_wait(e)
        ]
        return list(dict.fromkeys([*chosen.values(), *signals[-1:]]))[:_MOST_THREADS]
