"""Records the events of an execution, and slices them to those that a violation depends on."""

from collections.abc import Sequence
from dataclasses import replace

from cuq_lsp.kernel.program import Initially, Launch, Thread
from cuq_lsp.search.machine.cells import CellsRead
from cuq_lsp.search.machine.points import Point
from cuq_lsp.search.machine.poison import shadow
from cuq_lsp.search.machine.runner import Runner
from cuq_lsp.search.witness import Act, Event, Standstill, Violation, Witness


class Record:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._needs: dict[int, Sequence[int]] = {}  # the events of other threads that one rests on
        self._inputs: dict[int, list[Initially]] = {}  # the initial memory that a read found
        self._overlooked: dict[int, list[int]] = {}  # the later writes that a stale read missed
        self._released: dict[int, list[int]] = {}  # by runner, what completed the meeting that it is at
        self._kept: Sequence[int] = ()  # events that show the violation, beside its culprits

    def input(self, runner: Runner, point: Point, offset: int, value: int) -> None:
        position = self._add(runner, Act.LOAD, point.site, offset, value)
        if value:
            self._inputs[position] = [Initially(point.buffer, int(offset), point.width, value)]

    def access(self, runner: Runner, point: Point, offset: int, found: CellsRead | None, written: int) -> int:
        if found is None:
            return self._add(runner, Act.STORE, point.site, offset, 0, written)
        sources = [source[3] for source in found.sources if source is not None]
        act = Act.LOAD if point.act is Act.LOAD else Act.UPDATE
        latest = max(sources) if sources else None
        position = self._add(runner, act, point.site, offset, found.value, written, latest)
        self._needs[position] = sources
        place = runner.places[point.buffer]
        if place.contents is not None and shadow(found.value):
            starts = range(offset, offset + point.width, place.unit)
            self._inputs[position] = [
                Initially(point.buffer, int(start), place.unit, place.contents.read(start, place.unit))
                for start, source in zip(starts, found.sources, strict=True)
                if source is None
            ]
        return position

    def overlook(self, writes: list[int]) -> None:
        """The next event misses these writes, which makes it a stale read if there are any."""
        self._overlooked[len(self.events)] = writes

    def fence(self, runner: Runner, point: Point) -> None:
        self._add(runner, Act.FENCE, point.site)

    def arrive(self, runner: Runner, point: Point, offer: int) -> int:
        return self._add(runner, Act.ARRIVE, point.site, written=offer)

    def release(self, members: Sequence[Runner], awaited: Sequence[Runner]) -> None:
        positions = [runner.position for runner in awaited]
        self._released |= {member.index: positions for member in members}

    def resume(self, runner: Runner) -> None:
        """A thread leaves a meeting only as it goes on, so that its events stay together."""
        if runner.index in self._released:
            position = self._add(runner, Act.LEAVE, self.events[runner.position].site, read=runner.received)
            self._needs[position] = self._released.pop(runner.index)

    def operate(self, event: Event, rests_on: Sequence[int]) -> int:
        self._needs[len(self.events)] = rests_on
        self.events.append(event)
        return len(self.events) - 1

    def keep(self, positions: Sequence[int]) -> None:
        self._kept = positions

    def finish(self, runner: Runner) -> int:
        return self._add(runner, Act.RETURN, 0)

    def place(self, position: int, site: int) -> None:
        """Gives a return the site of the meeting that it leaves incomplete."""
        self.events[position] = replace(self.events[position], site=site)

    def fail(self, runner: Runner, site: int, value: int) -> int:
        return self._add(runner, Act.FAIL, site, written=value)

    def launch(self, launch: Launch, positions: Sequence[int]) -> Launch:
        """The launch with just the memory that these events read."""
        cells = dict.fromkeys(cell for at in positions for cell in self._inputs.get(at, ()) if cell.value)
        return replace(launch, memory=tuple(cells))

    def witness(self, violation: Violation, launch: Launch, culprits: tuple[int, int]) -> Witness:
        kept = self._past_of(culprits)
        moved = {old: new for new, old in enumerate(kept)}
        events = tuple(
            each
            if each.source is None or each.source == moved[each.source]
            else replace(each, source=moved[each.source])
            for each in map(self.events.__getitem__, kept)
        )
        stale = any(
            write in moved for at, writes in self._overlooked.items() if at in moved for write in writes
        )
        return Witness(
            violation, self.launch(launch, kept), events, (moved[culprits[0]], moved[culprits[1]]), stale
        )

    def hang(self, launch: Launch, standstill: Standstill) -> Witness:
        """Every event counts, since every thread must be accounted for."""
        whole = self.launch(launch, range(len(self.events)))
        return Witness(Violation.HANG, whole, tuple(self.events), (0, 0), standstill=standstill)

    def _past_of(self, culprits: tuple[int, int]) -> list[int]:
        """Dropping the other events takes order away and changes no value."""
        wanted = {*culprits, *self._kept}
        threads: set[Thread] = set()
        merged: set[int] = set()  # a meeting's members all share one list
        kept = []
        for position in range(max(wanted), -1, -1):
            thread = self.events[position].thread
            if position in wanted or thread in threads:
                kept.append(position)
                threads.add(thread)
                needs = self._needs.get(position)
                if needs and id(needs) not in merged:
                    merged.add(id(needs))
                    wanted.update(needs)
        return kept[::-1]

    def _add(
        self,
        runner: Runner,
        act: Act,
        site: int,
        offset: int = 0,
        read: int = 0,
        written: int = 0,
        source: int | None = None,
    ) -> int:
        self.events.append(
            Event(runner.thread, act, site, int(offset), int(shadow(read)), int(shadow(written)), source)
        )
        return len(self.events) - 1
