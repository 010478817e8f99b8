"""The gates and cluster barriers of a running launch: who waits at each, and what a wait learns."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from cuq_lsp.kernel.stmt import Await, Strong
from cuq_lsp.search.gate_state import GateState
from cuq_lsp.search.machine.causality import NO_VIEWS, ReleasedViews
from cuq_lsp.search.machine.runner import Runner

# A site, and a position in a recorded execution.
Mention = tuple[int, int]


@dataclass(slots=True)
class Signals:
    """What some signals hand to a wait for them."""

    offer: ReleasedViews = NO_VIEWS
    finished: int = 0  # the segments that the deferred ones stand for
    before: int = 0  # the views of their threads, from which even a relaxed wait learns the order in time
    past: int = 0

    def add(self, runner: Runner, strong: Strong | None, stands_for: int | None = None) -> None:
        self.before |= runner.view
        self.past |= runner.past
        if stands_for is not None:
            self.finished |= stands_for
        elif strong and strong.order.releases:
            self.offer = self.offer.join(runner.fenced).join(runner.offer(strong.scope))
        else:
            self.offer = self.offer.join(runner.fenced)

    def joined(self, other: "Signals") -> "Signals":
        offer, finished = self.offer.join(other.offer), self.finished | other.finished
        return Signals(offer, finished, self.before | other.before, self.past | other.past)

    def hand_to(self, runner: Runner, strong: Strong | None, timed: int) -> None:
        runner.view |= self.before & timed
        runner.past |= self.past
        runner.heard = runner.heard.join(self.offer)
        if strong and strong.order.acquires:
            runner.acquire(self.offer, strong.scope)
            runner.view |= self.finished


@dataclass(slots=True)
class RunningGate:
    state: GateState = field(default_factory=GateState)
    rounds: list[Signals] = field(default_factory=lambda: [Signals()])
    completed: Signals = field(default_factory=Signals)  # of all rounds but the last
    arrivals: dict[int, tuple[int, Mention]] = field(default_factory=dict)  # each runner's latest, by round
    openings: int = 0  # a view that has any of these segments has an `Open` in it
    opener: Mention | None = None
    changer: Mention | None = None  # the latest operation that was no wait
    completer: Mention | None = None  # the latest that changed the phase
    waiters: list[Runner] = field(default_factory=list)

    def awaited_round(self, runner: Runner) -> int | None:
        return self.arrivals[runner.index][0] if runner.index in self.arrivals else None

    def lets_through(self, runner: Runner, wait: Await, parity: int) -> bool:
        if wait.by_parity:
            return self.state.phase % 2 != parity
        own = self.awaited_round(runner)
        return own is None or own < self.state.round

    def signals_for(self, runner: Runner, wait: Await) -> Signals:
        if wait.by_parity:
            return self.completed
        own = self.awaited_round(runner)
        return self.rounds[own] if own is not None and own < self.state.round else Signals()


class ClusterBarrier:
    """`size` counts the launched threads, whether or not they run."""

    def __init__(self, size: int) -> None:
        self.arrivals: Counter[int] = Counter()  # by runner
        self.waits: Counter[int] = Counter()
        self.rounds: defaultdict[int, Signals] = defaultdict(Signals)
        self.waiters: list[Runner] = []
        self._size = size
        self._arrived: defaultdict[int, list[int]] = defaultdict(list)  # positions, by round
        self._returned: defaultdict[int, list[int]] = defaultdict(list)  # by the first round that they miss
        self._gathered: dict[int, list[int]] = {}

    def arrive(self, runner: Runner, strong: Strong | None, position: int) -> None:
        number = self.arrivals[runner.index]
        self.arrivals[runner.index] += 1
        self.rounds[number].add(runner, strong)
        self._arrived[number].append(position)

    def leave(self, runner: Runner) -> None:
        self._returned[self.arrivals[runner.index]].append(runner.position)

    def present(self, number: int) -> int:
        gone = sum(len(positions) for first, positions in self._returned.items() if first <= number)
        return len(self._arrived[number]) + gone

    def gathered(self, number: int) -> list[int] | None:
        """The positions of the arrivals and returns that complete this round, once they do."""
        if number not in self._gathered and self.present(number) == self._size:
            gone = (at for first, positions in self._returned.items() if first <= number for at in positions)
            self._gathered[number] = [*self._arrived[number], *gone]
        return self._gathered.get(number)

    def state(self, number: int) -> GateState:
        return GateState(True, number, number, expected=self._size, arrived=self.present(number))
