"""Says who waits in a hang, for what, and why the thread that should supply it never will."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from cuq_lsp.base.spans import Span
from cuq_lsp.base.words import counted
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.common.wording import sentence, user_span
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import WARP_SIZE, Space, Thread
from cuq_lsp.kernel.walk import statements
from cuq_lsp.report.findings import Related, Trace, TraceStep
from cuq_lsp.rust import Compiled
from cuq_lsp.search.witness import Act, Event, Witness

_MOST_THREADS = 4


class HangText(WitnessText):
    def __init__(self, compiled: Compiled, lowered: Lowered, witness: Witness) -> None:
        super().__init__(compiled, lowered, witness)
        assert witness.standstill is not None
        self._started = witness.standstill.started
        self._looping, self._blocked = dict(witness.standstill.looping), dict(witness.standstill.blocked)
        self._last = {event.thread: position for position, event in enumerate(witness.events)}
        polling = (thread for thread in self._looping if thread not in witness.standstill.not_polling)
        self._polls = {thread: poll for thread in polling if (poll := self._poll(thread)) is not None}
        self._chain = self._followed(min(self._polls or self._looping or self._blocked, key=self._remoteness))
        self.waiter = self._chain[0]

    @property
    def buffer(self) -> str | None:
        poll = self._polls.get(self.waiter)
        return (
            None
            if poll is None
            else self._lowered.buffer_origins[self._access(self._event(poll)).buffer].name
        )

    @property
    def site(self) -> int:
        return self._site_of(self.waiter)

    def place(self) -> Span | None:
        """A wait stands at the call in the kernel, and a loop that cannot end where it is written."""
        frames = self._lowered.origins[self.site].frames
        is_plain_loop = self.waiter in self._looping and self.waiter not in self._polls
        return user_span(self._compiled, frames if is_plain_loop else frames[::-1])

    def message(self) -> str:
        who = self.name(self.waiter)
        if self.waiter in self._polls:
            poll = self._event(self._polls[self.waiter])
            wait = (
                f"{who} waits for ever for `{self.cell(poll)}` to change from {self._value(poll, poll.read)}"
            )
            return sentence(f"{wait}: {self._why_unchanged()}")
        if self.waiter in self._looping:
            return sentence(f"{who} never leaves this loop: the values that decide it repeat")
        others = ", which waits for ".join(
            self.name(thread) for thread in (*self._chain[1:], self._awaited(self._chain[-1])) if thread
        )
        return sentence(f"{who} waits for ever at a {self.meeting(self._latest(self.waiter))} for {others}")

    def related(self) -> Iterator[Related]:
        for thread in self._chain:
            if (change := self._last_change(thread)) and (span := self.span(change)):
                value = self._value(change, change.written)
                yield Related(span, f"{self.who(change)} sets `{self.cell(change)}` to {value}")
            if thread in self._looping or thread in self._blocked:
                span = user_span(self._compiled, self._lowered.origins[self._site_of(thread)].frames)
                if span and (thread != self.waiter or span != self.place()):
                    yield Related(span, f"{self.name(thread)} waits here")
        if self.waiter in self._polls and not self._last_change(self.waiter):
            spans = (
                user_span(self._compiled, self._lowered.origins[write.site].frames)
                for write in self._writers()
            )
            yield from (Related(span, "this would write it") for span in spans if span)

    def picture(self) -> Trace:
        """Of each thread's failed polls only the last is shown."""
        events, threads = self._witness.events, sorted(self._chain)
        repeats = {
            position
            for position, event in enumerate(events)
            if event.thread in self._polls
            and position < self._polls[event.thread]
            and self._repeats_poll(event)
        }
        changes = (self._last_change_at(thread) for thread in threads)
        needed = {
            position for position in changes if position is not None and events[position].thread in threads
        }
        needed |= {self._last[thread] for thread in threads if thread in self._last}
        positions = [position for position in self._shown_events(threads, needed) if position not in repeats]
        numbers = {position: number for number, position in enumerate(positions)}
        stuck = {self._last[thread] for thread in threads if thread in self._blocked}
        steps = [replace(self._step(at, threads, numbers), in_violation=at in stuck) for at in positions]
        steps += [self._going_round(thread, threads) for thread in threads if thread in self._looping]
        others = len(self._started) * prod(self._witness.launch.block) - len(threads)
        omitted = [counted(others, "other thread")] if others else []
        omitted += ["the blocks that have not started"] if self._absent() else []
        return Trace(
            self.launch(), tuple(map(self._trace_thread, threads)), tuple(steps), None, ", and ".join(omitted)
        )

    def _why_unchanged(self) -> str:
        if self._absent():
            return f"block {self._absent()[0]} need not start until a running block ends"
        change = self._last_change(self.waiter)
        if change is None:
            return f"no thread has written it, and {self._about_the_others()}"
        if change.thread == self.waiter:
            return f"it set that value itself, and {self._about_the_others()}"
        return f"{self.who(change)} set that value, and {self._fate(change.thread)}"

    def _about_the_others(self) -> str:
        live = [thread for thread in (*self._blocked, *self._polls) if not self._waits_alike(thread)]
        if live:
            return f"{self.name(live[0])} {self._fate(live[0])}"
        if len(self._looping) > 1:
            return "every thread that has not returned waits too"
        return "every other thread has returned"

    def _fate(self, thread: Thread) -> str:
        if thread in self._polls:
            return f"waits for `{self.cell(self._event(self._polls[thread]))}`"
        if thread in self._looping:
            return "never leaves a loop"
        if awaited := self._awaited(thread):
            return f"waits at a {self.meeting(self._latest(thread))} for {self.name(awaited)}"
        return "has returned"

    def _waits_alike(self, thread: Thread) -> bool:
        own, other = (self._polls.get(each) for each in (self.waiter, thread))
        return (
            own is not None
            and other is not None
            and self._place(self._event(own)) == self._place(self._event(other))
        )

    def _followed(self, first: Thread) -> list[Thread]:
        """Each thread waits for the next."""
        chain = [first]
        while len(chain) < _MOST_THREADS:
            change = self._last_change(chain[-1])
            following = change.thread if change else self._awaited(chain[-1])
            if following in (None, chain[-1]) and len(chain) == 1 and first in self._polls:
                following = next(iter(self._blocked), None)
            if following is None or following in chain:
                break
            chain.append(following)
        return chain

    def _remoteness(self, thread: Thread) -> tuple[bool, Thread]:
        """A thread that waits for one that has returned, or for itself, is nearest to the cause."""
        change = self._last_change(thread)
        return change is not None and change.thread != thread and change.thread in self._looping, thread

    def _awaited(self, thread: Thread) -> Thread | None:
        if thread not in self._blocked:
            return None
        group, site = self._blocked[thread], self._latest(thread).site

        def is_missing(other: Thread) -> bool:
            is_named = group is None or (
                other.rank // WARP_SIZE == thread.rank // WARP_SIZE
                and group.mask >> other.rank % WARP_SIZE & 1
            )
            has_come = (
                other in self._blocked
                and self._blocked[other] == group
                and (group or self._latest(other).site == site)
            )
            return other.block == thread.block and bool(is_named) and not has_come

        return next(filter(is_missing, (*self._looping, *self._blocked)), None)

    def _poll(self, thread: Thread) -> int | None:
        """The position of its last atomic read, if that is within its loop."""
        loops = (each for each in statements(self._lowered.kernel.body) if isinstance(each, s.Loop))
        sites = {
            each.site
            for loop in loops
            if loop.site == self._looping[thread]
            for each in statements(loop.body)
            if isinstance(each, s.Load | s.Update) and each.access.strong
        }
        events, last = self._witness.events, self._last.get(thread, -1) if sites else -1
        reads = (at for at in range(last, -1, -1) if events[at].thread == thread and events[at].site in sites)
        return next((at for at in reads if events[at].act in (Act.LOAD, Act.UPDATE)), None)

    def _last_change_at(self, thread: Thread) -> int | None:
        """The write that gave the value which the thread polls. A failed attempt writes back what it read."""
        at = self._event(self._polls[thread]).source if thread in self._polls else None
        while at is not None and (write := self._event(at)).act is Act.UPDATE and write.read == write.written:
            at = write.source
        return at

    def _last_change(self, thread: Thread) -> Event | None:
        at = self._last_change_at(thread)
        return None if at is None else self._event(at)

    def _repeats_poll(self, event: Event) -> bool:
        return replace(event, source=None) == replace(self._event(self._polls[event.thread]), source=None)

    def _writers(self) -> list[s.Store | s.Update]:
        poll = self._event(self._polls[self.waiter])
        writes = (each for each in self._statements.values() if isinstance(each, s.Store | s.Update))
        return [
            each
            for each in writes
            if each.access.buffer == self._access(poll).buffer and each.site != poll.site
        ]

    def _place(self, event: Event) -> tuple[int, int, int | None]:
        buffer = self._access(event).buffer
        is_shared = self._lowered.kernel.buffers[buffer].space is Space.SHARED
        return buffer, event.offset, event.thread.block if is_shared else None

    def _going_round(self, thread: Thread, threads: list[Thread]) -> TraceStep:
        span = user_span(self._compiled, self._lowered.origins[self._site_of(thread)].frames)
        text = "polls for ever" if thread in self._polls else "loops for ever"
        return TraceStep(threads.index(thread), "loop", text, "", span, self._line(span), in_violation=True)

    def _site_of(self, thread: Thread) -> int:
        if thread in self._polls:
            return self._event(self._polls[thread]).site
        return self._looping[thread] if thread in self._looping else self._latest(thread).site

    def _absent(self) -> range:
        return range(len(self._started), prod(self._witness.launch.grid))

    def _event(self, position: int) -> Event:
        return self._witness.events[position]

    def _latest(self, thread: Thread) -> Event:
        return self._event(self._last[thread])
