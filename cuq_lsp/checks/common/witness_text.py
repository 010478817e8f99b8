"""Describes a witness execution in source terms: its threads, memory cells, values and steps."""

import struct
from collections.abc import Container
from dataclasses import replace
from functools import cached_property
from math import prod

from cuq_lsp.assume.preconditions import extent_text
from cuq_lsp.assume.slices import witness_arguments
from cuq_lsp.base.spans import Span
from cuq_lsp.base.words import counted
from cuq_lsp.checks.common.control_flow import Choice, ControlFlow
from cuq_lsp.checks.common.operation_text import AGENTS, OperationText
from cuq_lsp.checks.common.timeline import Timeline
from cuq_lsp.checks.common.wording import kernel_frames, user_span, wraps_instructions
from cuq_lsp.kernel.asynchrony import is_asynchronous
from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.kernel.expr import BLOCK, GRID, Const, Param, Special
from cuq_lsp.kernel.naming import cell_name, cell_shape
from cuq_lsp.kernel.origin import PARTNER, Lowered
from cuq_lsp.kernel.pretty import qualifiers
from cuq_lsp.kernel.program import WARP_SIZE, Thread, coordinates
from cuq_lsp.kernel.stmt import Access, Fence, Meet, Queue, Signal, is_aligned
from cuq_lsp.kernel.walk import access_of, by_site
from cuq_lsp.report.findings import Trace, TraceStep, TraceThread
from cuq_lsp.rust import Compiled
from cuq_lsp.search.witness import Act, Event, Violation, Witness

_MOST_THREADS = 6
_MOST_NAMED_ARGUMENTS = 6
_MOST_STEPS_OF_A_KIND = 4  # in one lane: the first barrier of a long loop explains nothing
_MOST_OPERATIONS = 6  # likewise; they are of several kinds
_LINKED = (Violation.MISUSE, Violation.AFTER_EXIT)  # beside races, these may lack an order of two events
_FLOAT_FORMATS = {4: "<f", 8: "<d"}
_VERBS = {Act.LOAD: "reads", Act.STORE: "writes", Act.UPDATE: "updates"}


class WitnessText:
    def __init__(self, compiled: Compiled, lowered: Lowered, witness: Witness) -> None:
        self._compiled = compiled
        self._lowered = lowered
        self._witness = witness
        self._statements = by_site(lowered.kernel.body)
        self._flow = ControlFlow(compiled, lowered, witness)
        self._is_asynchronous = is_asynchronous(lowered.kernel)
        self._wraps_instructions = wraps_instructions(lowered.kernel)
        self.timeline = Timeline(lowered.kernel, witness)
        self.operations = OperationText(lowered, self.timeline)
        self._partner = next((event.thread for event in witness.events if self._is_partners(event)), None)

    @property
    def first(self) -> Event:
        return self._witness.events[min(self._witness.culprits)]

    @property
    def second(self) -> Event:
        return self._witness.events[max(self._witness.culprits)]

    def span(self, event: Event) -> Span | None:
        if event.act is Act.RETURN or self._is_partners(event):
            return None
        origin = self._lowered.origins[event.site]
        is_wrapped = self._wraps_instructions and origin.ptx
        frames = kernel_frames(self._compiled, origin.frames) if is_wrapped else origin.frames
        return user_span(self._compiled, frames)

    def who(self, event: Event) -> str:
        """ "thread 3", or "a copy by thread 3"."""
        agent = self.agent(event)
        return f"a {agent} by {self.name(event.thread)}" if agent else self.name(event.thread)

    def agent(self, event: Event) -> str:
        """What acts in its thread's place, if anything does."""
        operation = self.timeline.operation(event)
        queue = operation.after if isinstance(operation, Signal) else self.timeline.queue(event)
        if queue is Queue.MATRIX and self._lowered.origins[event.site].is_on_tensor_memory:
            queue = Queue.TENSOR
        if self._lowered.origins[event.site].ptx.startswith(("st.async", "red.async")) and queue:
            return "remote store"
        return AGENTS[queue] if queue and (operation is None or queue is Queue.BULK_LOADS) else ""

    def one_side(self, event: Event) -> str:
        """ "thread 3 reads `tile[1]`"."""
        if event.act is Act.ARRIVE:
            return f"{self.who(event)} waits here"
        if event.act is Act.OPERATE:
            return f"{self.who(event)} {self.operations.does(event)}"
        return f"{self.who(event)} {self.does(event)} `{self.cell(event)}`{self.operations.elsewhere(event)}"

    def name(self, of: Thread) -> str:
        """ "thread 3", with its block where the launch has several."""
        thread = self._trace_thread(of)
        several = prod(self._witness.launch.grid) > 1 and self._partner is None
        return f"{thread.name} of {thread.block}" if several else thread.name

    def does(self, event: Event) -> str:
        """ "atomically updates"."""
        origin = self._lowered.origins[event.site]
        strong = self._access(event).strong and not origin.is_on_tensor_memory
        is_volatile = ".volatile" in origin.ptx and not origin.orderings
        return f"{'atomically ' if strong and not is_volatile else ''}{_VERBS[event.act]}"

    def cell(self, event: Event) -> str:
        access = self._access(event)
        alone = all(
            other.offset == Const(0)
            or (isinstance(other.offset, Const) and other.offset.value < self._size(access))
            for other in map(access_of, self._statements.values())
            if other and other.buffer == access.buffer
        )
        origin = self._lowered.buffer_origins[access.buffer]
        return cell_name(origin, self._offset(event), access.width, alone=alone)

    def meeting(self, event: Event) -> str:
        stmt = self._statements[event.site]
        default = "warp operation" if isinstance(stmt, Meet) and stmt.mask is not None else "block barrier"
        return self._lowered.origins[event.site].operation or default

    def is_aligned(self, event: Event) -> bool:
        return is_aligned(self._statements[event.site])

    def launch(self) -> str:
        launch, lowered = self._witness.launch, self._lowered
        parts = [f"grid = {extent_text(launch.grid)}", f"block = {extent_text(launch.block)}"]
        if self._partner:
            parts = ["a correct partner"]
        for name, param, value in zip(
            lowered.param_names, lowered.kernel.params, witness_arguments(lowered, self._witness), strict=True
        ):
            parts.append(f"{name} = {_float_text(value, param.bits // 8) if param.is_float else value}")
        return ", ".join(parts)

    def when(self, relevant: Container[object], pinned: Container[Special]) -> str:
        """ ", when `n = 3` and `block = 64`": the `relevant` integer arguments, and the open sizes."""
        launch, lowered = self._witness.launch, self._lowered
        named = zip(lowered.param_names, lowered.kernel.params, launch.arguments, strict=True)
        parts = [
            f"`{name} = {value}`"
            for index, (name, param, value) in enumerate(named)
            if Param(index) in relevant and not param.is_float
        ][:_MOST_NAMED_ARGUMENTS]
        for noun, axes, extent in (("grid", GRID, launch.grid), ("block", BLOCK, launch.block)):
            if prod(extent) > 1 and any(axis not in pinned for axis in axes):
                parts.append(f"`{noun} = {extent_text(extent)}`")
        return f", when {', '.join(parts[:-1])}{' and ' * (len(parts) > 1)}{parts[-1]}" if parts else ""

    def trace(self, missing_link: tuple[int, int] | None) -> Trace:
        events = self._witness.events
        link = missing_link or self._witness.culprits
        threads = self._shown_threads(link)
        lanes, in_flight = list(map(self._trace_thread, threads)), dict[int, int]()
        for position in dict.fromkeys(self._witness.culprits):
            if agent := self.agent(events[position]):
                landing = self.timeline.landing(position)
                in_flight |= dict.fromkeys((position, position if landing is None else landing), len(lanes))
                issuer = self._trace_thread(events[position].thread)
                lanes.append(replace(issuer, name=f"{agent} by {issuer.name}"))
        positions = self._shown_events(threads, {*link, *self._witness.culprits, *in_flight})
        choices = self._choices(positions)
        steps: list[TraceStep] = []
        numbers: dict[int, int] = {}
        for position in positions:
            step = self._step(position, threads, numbers)
            if choice := choices.get(position):
                steps.append(TraceStep(step.thread, "branch", choice.text, "", choice.head))
            if position in in_flight and position in self._witness.culprits:
                text = f"issues a {self.agent(events[position])}"
                steps.append(TraceStep(step.thread, "issue", text, "", step.span, step.source_line))
            numbers[position] = len(steps)
            steps.append(replace(step, thread=in_flight.get(position, step.thread)))
        others = len({event.thread for event in events}) - len(threads)
        violation = self._witness.violation
        ends = sorted(link) if violation is Violation.RACE else missing_link if violation in _LINKED else None
        return Trace(
            self.launch(),
            tuple(lanes),
            tuple(steps),
            (numbers[ends[0]], numbers[ends[1]]) if ends else None,
            counted(others, "other thread") if others else "",
        )

    def _choices(self, shown: list[int]) -> dict[int, Choice]:
        """Where the two threads of a race or a divergence part, by the first shown event in each arm."""
        found = {}
        pair = self._witness.culprits
        is_pair = self._witness.violation in (Violation.RACE, Violation.DIVERGENCE) and not self._partner
        for position, other in (pair, pair[::-1]) if is_pair else ():
            if choice := self._flow.parting(position, other):
                in_arm = {position, *self._flow.run_before(position, choice.arm)}
                now = self._flow.round_of(position)
                found[min(at for at in shown if at in in_arm and self._flow.round_of(at) == now)] = choice
        return found

    def _shown_threads(self, link: tuple[int, int]) -> list[Thread]:
        """The racing threads, then those through which order could have passed between them."""
        events = self._witness.events
        threads = dict.fromkeys(events[position].thread for position in (*self._witness.culprits, *link))
        for event in reversed(events):
            has_room = len(threads) < _MOST_THREADS
            if (
                has_room
                and event.thread in threads
                and event.source is not None
                and self._access(event).strong
            ):
                threads.setdefault(events[event.source].thread)
        return sorted(threads)

    def _shown_events(self, threads: list[Thread], needed: set[int]) -> list[int]:
        events = self._witness.events
        by_kind: dict[tuple[Thread, Act], list[int]] = {}
        for position, event in enumerate(events):
            if event.thread in threads and event.act is not Act.LEAVE and self._matters(event):
                by_kind.setdefault((event.thread, event.act), []).append(position)
        kept = needed.union(
            *(
                positions[-(_MOST_OPERATIONS if act is Act.OPERATE else _MOST_STEPS_OF_A_KIND) :]
                for (_, act), positions in by_kind.items()
            )
        )
        sources = {events[position].source for position in kept}
        return sorted(
            kept | {source for source in sources if source is not None and events[source].thread in threads}
        )

    def _matters(self, event: Event) -> bool:
        if event.act is Act.RETURN:
            return any(isinstance(stmt, Meet) for stmt in self._statements.values())
        if event.act is Act.ARRIVE and self.is_aligned(event):  # it orders nothing
            return self._witness.violation is Violation.DIVERGENCE
        return event.act not in _VERBS or self._access(event).strong is not None

    def _step(self, position: int, threads: list[Thread], numbers: dict[int, int]) -> TraceStep:
        event = self._witness.events[position]
        stmt = self._statements.get(event.site)
        span = self.span(event)
        access = access_of(stmt) if stmt and event.act in _VERBS else None
        loop_round = self._flow.round_of(position)
        strong = stmt.strong if isinstance(stmt, Fence) else access.strong if access else None
        small_print = [qualifiers(strong)] if strong else []
        small_print += self.operations.small_print(position) if self._is_asynchronous else []
        return TraceStep(
            thread=threads.index(event.thread),
            kind=self._kind(position),
            text=self._text(event),
            qualifiers=", ".join(small_print),
            span=span,
            source_line=self._line(span),
            reads_from=None if event.source is None else numbers.get(event.source),
            meeting=self._meetings.get(position),
            in_violation=position in self._witness.culprits,
            loop_round=loop_round.number if loop_round else None,
        )

    def _kind(self, position: int) -> str:
        event = self._witness.events[position]
        if event.act is not Act.OPERATE:
            return "barrier" if event.act is Act.ARRIVE else str(event.act.value)
        is_culprit = position in self._witness.culprits and self._witness.standstill is None
        return "misuse" if is_culprit else self.operations.kind(event)

    def _line(self, span: Span | None) -> str:
        return self._compiled.sources[span.file].split("\n")[span.line - 1].strip() if span else ""

    @cached_property
    def _meetings(self) -> dict[int, int]:
        """A number for each arrival at a meeting that completed, shared by those that met."""
        counts: dict[tuple[Thread, int], int] = {}
        instances: dict[int, tuple[int, ...]] = {}
        latest: dict[Thread, int] = {}
        completed: dict[tuple[int, ...], int] = {}
        for position, event in enumerate(self._witness.events):
            thread = event.thread
            if event.act is Act.ARRIVE:
                stmt = self._statements[event.site]
                warp = thread.rank // WARP_SIZE if isinstance(stmt, Meet) and stmt.mask is not None else -1
                counts[thread, event.site] = counts.get((thread, event.site), 0) + 1
                instances[position] = thread.block, warp, event.site, counts[thread, event.site]
                latest[thread] = position
            elif event.act is Act.LEAVE:
                completed.setdefault(instances[latest[thread]], len(completed))
        return {position: completed[key] for position, key in instances.items() if key in completed}

    def _text(self, event: Event) -> str:
        match event.act:
            case Act.LOAD:
                return f"{self.cell(event)} → {self._value(event, event.read)}"
            case Act.STORE:
                return f"{self.cell(event)} = {self._value(event, event.written)}"
            case Act.UPDATE:
                old, new = self._value(event, event.read), self._value(event, event.written)
                return f"{self.cell(event)}: {old} → {new}"
            case Act.ARRIVE:
                return self.meeting(event)
            case Act.OPERATE:
                subject = f"a {agent} " if (agent := self.agent(event)) else ""
                return subject + self.operations.does(event).replace("`", "")
        return str(event.act.value)

    def _value(self, event: Event, bits: int) -> str:
        access = self._access(event)
        shape = cell_shape(self._lowered.buffer_origins[access.buffer], self._offset(event), access.width)
        if shape.is_float:
            return _float_text(bits, access.width)
        return str(wrap(8 * access.width, shape.signed, bits))

    def _trace_thread(self, thread: Thread) -> TraceThread:
        if self._partner:
            return (
                TraceThread("partner", "a partner")
                if thread == self._partner
                else TraceThread("caller", "this function")
            )
        launch = self._witness.launch
        return TraceThread(
            f"block {_index(thread.block, launch.grid)}", f"thread {_index(thread.rank, launch.block)}"
        )

    def _is_partners(self, event: Event) -> bool:
        return event.act is not Act.RETURN and self._lowered.origins[event.site].operation == PARTNER

    def _access(self, event: Event) -> Access:
        access = access_of(self._statements[event.site])
        assert access is not None
        return access

    def _offset(self, event: Event) -> int:
        """Within one block's part, for shared memory that peers reach."""
        share = self._lowered.kernel.buffers[self._access(event).buffer].share
        return event.offset % share if share else event.offset

    def _size(self, access: Access) -> int:
        return self._lowered.buffer_origins[access.buffer].shape.size


def _index(linear: int, extent: tuple[int, int, int]) -> str:
    used = 1 + max((axis for axis, size in enumerate(extent) if size > 1), default=0)
    return str(linear) if used == 1 else str(coordinates(linear, extent)[:used])


def _float_text(bits: int, width: int) -> str:
    if width not in _FLOAT_FORMATS:
        return hex(bits)
    return f"{struct.unpack(_FLOAT_FORMATS[width], bits.to_bytes(width, 'little'))[0]:.4g}"
