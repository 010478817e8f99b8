"""Replays a witness on a kernel whose qualifiers or fences have changed."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum

from cuq_lsp.kernel.program import Kernel, Space, Thread
from cuq_lsp.kernel.stmt import Order, ProxyFence
from cuq_lsp.kernel.walk import access_of
from cuq_lsp.search.machine.cells import Misaligned
from cuq_lsp.search.machine.codegen import Detail
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.record import Record
from cuq_lsp.search.machine.runner import Runner
from cuq_lsp.search.machine.threads import Machine, RunOptions, Violated
from cuq_lsp.search.witness import Act, Event, Violation, Witness

_MOST_ITERATIONS = 100_000


class ReplayResult(Enum):
    RACY = "racy"  # the violation is still there
    ORDERED = "ordered"  # the same events happen, and the two accesses do not race
    IMPOSSIBLE = "impossible"  # a stale read is ruled out, or the threads no longer take these steps


def recheck(kernel: Kernel, witness: Witness) -> ReplayResult:
    """Fences may have come, gone or moved; new ones need sites of their own.

    Only this one execution is replayed, so a repair still has to be searched.
    """
    program = Program(kernel)
    result = _replay(program, witness, eager=False)
    # The order of `fence.sc` operations is a choice, so one that happens to help proves little.
    if result is not ReplayResult.RACY and any(f.strong.order is Order.SC for f in program.facts.fences):
        return ReplayResult.RACY if _replay(program, witness, eager=True) is ReplayResult.RACY else result
    return result


def _replay(program: Program, witness: Witness, eager: bool) -> ReplayResult:
    while True:
        try:
            return _Replay(program, witness, eager).run()
        except Violated:
            return ReplayResult.RACY
        except Misaligned as misaligned:
            program.units[misaligned.buffer] = 1


class _Replay:
    """A fence that the witness lacks runs as early as it can if `eager`, and else as late."""

    def __init__(self, program: Program, witness: Witness, eager: bool) -> None:
        self._facts = program.facts
        self._witness = witness
        self._eager = eager
        self._culprits = [witness.events[position] for position in witness.culprits]
        self._own_fences = {event.site for event in witness.events if event.act is Act.FENCE}
        self._last = False
        threads = tuple({event.thread for event in witness.events})
        options = RunOptions(Detail.STEPWISE, self._counts, self._confirms, most_iterations=_MOST_ITERATIONS)
        self._machine = Machine(program, Trial(witness.launch, focus=threads), options)
        self._runners = {runner.thread: runner for runner in self._machine.runners}

    def run(self) -> ReplayResult:
        self._machine.start(self._machine.runners)
        final = max(self._witness.culprits)
        for position, (event, lag) in enumerate(
            zip(self._witness.events[: final + 1], self._lags(), strict=False)
        ):
            self._last = position == final
            if not self._follow(self._runners[event.thread], event, lag):
                return ReplayResult.IMPOSSIBLE
        return ReplayResult.ORDERED

    def _follow(self, runner: Runner, event: Event, lag: int) -> bool:
        if self._eager:
            while self._machine.poised:
                self._pass_fences(self._machine.poised.pop(), self._own_fences)
        if event.act is Act.LEAVE:
            return True
        if event.act is Act.FENCE:
            self._pass_fences(runner, self._own_fences)
        else:
            self._pass_fences(runner, {event.site} if event.act is Act.OPERATE else set())
        operation = runner.operation
        if event.act in (Act.ARRIVE, Act.RETURN):
            return True
        if operation is None or operation.point.site != event.site:
            return event.act is Act.FENCE
        if lag and len(self._machine.memory.readable(runner, operation, lag)) <= lag:
            return False
        self._machine.step(runner, lag)
        return True

    def _pass_fences(self, runner: Runner, but: set[int]) -> None:
        while operation := runner.operation:
            point = operation.point
            if point.site in but or not (point.act is Act.FENCE or isinstance(point.operation, ProxyFence)):
                return
            self._machine.step(runner)

    def _lags(self) -> Iterator[int]:
        """How many writes each event overlooks."""
        writes: dict[object, list[int]] = defaultdict(list)
        for position, event in enumerate(self._witness.events):
            stmt = self._facts.sites.get(event.site) if self._witness.stale else None
            access = None if stmt is None else access_of(stmt)
            if access is None or access.strong is None:
                yield 0
                continue
            is_global = self._facts.kernel.buffers[access.buffer].space is Space.GLOBAL
            here = writes[access.buffer, is_global or (event.thread.block,), event.offset]
            source = -1 if event.source is None else event.source
            yield sum(write > source for write in here) if event.act is Act.LOAD else 0
            if event.act is not Act.LOAD:
                here.append(position)

    def _counts(self, first: int, second: int) -> bool:
        wanted = self._last or self._witness.violation is Violation.DIVERGENCE
        return wanted and {first, second} == {event.site for event in self._culprits}

    def _confirms(self, record: Record, culprits: tuple[int, int]) -> bool:
        threads: set[Thread] = {record.events[position].thread for position in culprits}
        return threads == {event.thread for event in self._culprits}
