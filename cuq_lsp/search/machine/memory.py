"""Carries out accesses and fences, and notices when two accesses race."""

from collections.abc import Callable

from cuq_lsp.search.machine.causality import NO_MESSAGE, Causality, Message, in_each_others_scope
from cuq_lsp.search.machine.cells import Cell, CellsRead, PastAccess, Version, gather, scatter
from cuq_lsp.search.machine.points import Point
from cuq_lsp.search.machine.poison import shadow
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.machine.runner import PendingOperation, Runner


class Memory:
    """`on_race` gets the earlier access first. If it returns, the execution goes on."""

    def __init__(self, on_race: Callable[[PastAccess, PastAccess], None], record: Record | None) -> None:
        self.causality = Causality()
        self.steps = 0
        self.allows_stale_reads = True
        self.changes = 0  # how many strong writes changed a value
        # A strong operation takes effect only once it is clear that it is not a failed spin.
        self.held: tuple[Runner, PendingOperation, int] | None = None
        self._on_race = on_race
        self._record = record

    def load_uncontested(self, runner: Runner, point: Point, offset: int) -> int:
        """A load that no other thread can interfere with."""
        place = runner.places[point.buffer]
        if place.contents is None:
            return self.load(runner, point, offset)
        if self.held is not None:
            self.flush()
        self.steps += 1
        runner.reads += 1
        runner.sites |= point.bit
        value = place.contents.read(self._address(point, offset), point.width)
        if self._record is not None:
            self._record.input(runner, point, shadow(offset), value)
        return value

    def load(self, runner: Runner, point: Point, offset: int) -> int:
        if self.held is not None:
            self.flush()
        cells = runner.places[point.buffer].span(point, offset)
        value = cells[0].value if len(cells) == 1 else gather(cells, point.width)
        self.steps += 1
        runner.reads += 1
        runner.sites |= point.bit
        position = 0
        if self._record is not None:
            position = self._record.access(runner, point, offset, _snapshot(point, offset, cells), 0)
        access = (runner.segment, runner, point, position)
        for cell in cells:
            for earlier in cell.stores:
                if not runner.view >> earlier[0] & 1:
                    self._on_race(earlier, access)
            if cell.strong:
                self._check_strong(cell, access, None)
            cell.loads.append(access)
        return value

    def store(self, runner: Runner, point: Point, offset: int, value: int) -> None:
        if self.held is not None:
            self.flush()
        cells = runner.places[point.buffer].span(point, offset)
        self.steps += 2
        runner.effects += 1
        runner.sites |= point.bit
        position = 0
        if self._record is not None:
            found = _snapshot(point, offset, cells) if point.queue and point.reads else None
            position = self._record.access(runner, point, offset, found, value)
        access = (runner.segment, runner, point, position)
        for cell in cells:
            # Whatever races later with an access that is ordered before this one also races with this one.
            if cell.stores:
                cell.stores = self._unordered(cell.stores, access)
            if cell.loads:
                cell.loads = self._unordered(cell.loads, access)
            if cell.strong:
                self._check_strong(cell, access, None)
            cell.stores.append(access)
            cell.source, cell.version, cell.value = access, None, value
        if len(cells) > 1:
            scatter(cells, point.width, value)

    def fence(self, runner: Runner, point: Point) -> None:
        self.flush()
        self.steps += 2
        runner.reads += 1
        if self._record is not None:
            self._record.fence(runner, point)
        self.causality.fence(runner, point.strong)

    def locate(self, runner: Runner, point: Point, offset: int) -> PendingOperation:
        return PendingOperation(point, offset, runner.places[point.buffer].span(point, offset))

    def peek(self, runner: Runner, operation: PendingOperation) -> int:
        """The value that a strong operation would read."""
        self.flush()
        if runner.lag:
            return self.readable(runner, operation, runner.lag)[runner.lag].value
        return gather(operation.cells, operation.point.width)

    def readable(self, runner: Runner, operation: PendingOperation, most_lag: int) -> list[CellsRead]:
        """What a strong load may read, latest first. It cannot overlook a write that is in its view."""
        found = [_snapshot(*operation)]
        most_lag *= self.allows_stale_reads
        while (
            len(found) <= most_lag and (version := found[-1].version) and not runner.knows(version.access[0])
        ):
            found.append(version.overwritten)
        return found

    def hold(self, runner: Runner, operation: PendingOperation, written: int) -> None:
        self.held = runner, operation, written

    def flush(self) -> None:
        if self.held is not None:
            held, self.held = self.held, None
            self.commit(*held)

    def commit(self, runner: Runner, operation: PendingOperation, written: int) -> None:
        """Carries out a strong load, store or atomic."""
        self.flush()
        point, offset, cells = operation
        *overlooked, found = self.readable(runner, operation, runner.lag)
        runner.lag = 0
        self._count(runner, operation, written)
        location = cells[0], point.width
        message = _message(runner, point, found.version) if point.reads else NO_MESSAGE
        if point.reads and point.acquirable:
            runner.hear(message.offer, location, point.strong)
        if point.writes:
            self.causality.open_segment(runner)
        position = 0
        if self._record is not None:
            self._record.overlook([later.version.access[3] for later in overlooked if later.version])
            position = self._record.access(runner, point, offset, found if point.reads else None, written)
        access = (runner.segment, runner, point, position)
        self._check_all(runner, operation, access)
        runner.view |= message.writes
        if point.writes:
            version = Version(
                access, offset, self.causality.publish(runner, location, point.strong, message), found
            )
            scatter(cells, point.width, written)
            for cell in cells:
                cell.source, cell.version = access, version

    def _count(self, runner: Runner, operation: PendingOperation, written: int) -> None:
        self.steps += 5
        runner.sites |= operation.point.bit
        if _changes_memory(operation, written):
            runner.effects += 1
            self.changes += 1
        else:
            runner.reads += 1

    def _check_all(self, runner: Runner, operation: PendingOperation, access: PastAccess) -> None:
        """Checks a strong access against every earlier one, and keeps it if a later one could race."""
        point, offset, cells = operation
        place = runner.places[point.buffer]
        may_conflict = place.may_conflict(point)
        if not (may_conflict or place.use.has_plain):
            return
        for cell in cells:
            self._unordered(cell.stores + cell.loads if point.writes else cell.stores, access)
            if cell.strong is None:
                cell.strong = {}
            elif may_conflict:
                self._check_strong(cell, access, offset)
            cell.strong.setdefault((point.site, runner.block, offset), []).append(access)

    def _check_strong(self, cell: Cell, access: PastAccess, strong_offset: int | None) -> None:
        """Checks an access against the strong ones. A plain access has no `strong_offset`."""
        _, runner, point, _ = access
        for (_, _, offset), group in (cell.strong or {}).items():
            _, other, other_point, _ = group[0]
            morally_strong = (
                offset == strong_offset
                and other_point.width == point.width
                and in_each_others_scope(other, other_point.strong.scope, runner, point.strong.scope)
            )
            if (point.writes or other_point.writes) and not morally_strong:
                self.steps += len(group) // 8
                self._unordered(group, access)

    def _unordered(self, earlier: list[PastAccess], access: PastAccess) -> list[PastAccess]:
        """Reports those that race with `access`, and gives one from each site if that is tolerated."""
        view = access[1].view
        racing = [other for other in earlier if not view >> other[0] & 1]
        if not racing:
            return racing
        self.steps += len(racing)
        for other in racing:
            self._on_race(other, access)
        return list({other[2].site: other for other in reversed(racing)}.values())

    @staticmethod
    def _address(point: Point, offset: int) -> int:
        """No race depends on an address that is only read from, unless the value found there steers."""
        return offset.__index__() if point.steers else shadow(offset)


def is_unobservable(runner: Runner, operation: PendingOperation, written: int) -> bool:
    """Whether a strong operation changes nothing and can race with nothing."""
    place = runner.places[operation.point.buffer]
    return not (
        place.may_conflict(operation.point) or place.use.has_plain or _changes_memory(operation, written)
    )


def _changes_memory(operation: PendingOperation, written: int) -> bool:
    point = operation.point
    if not (point.reads and point.writes):
        return point.writes
    return shadow(written) != shadow(gather(operation.cells, point.width))


def _snapshot(point: Point, offset: int, cells: tuple[Cell, ...]) -> CellsRead:
    first = cells[0]
    version = first.version
    if version is not None and (version.offset != offset or version.access[2].width != point.width):
        version = None
    if len(cells) == 1:
        return CellsRead(first.value, (first.source,), version)
    if any(cell.version is not version for cell in cells):
        version = None
    return CellsRead(gather(cells, point.width), tuple([cell.source for cell in cells]), version)


def _message(reader: Runner, point: Point, version: Version | None) -> Message:
    """Only a morally strong read learns anything from a write."""
    if version is None:
        return NO_MESSAGE
    _, writer, written_at, _ = version.access
    in_scope = in_each_others_scope(writer, written_at.strong.scope, reader, point.strong.scope)
    return version.message if in_scope else NO_MESSAGE
