"""How far the executions of a search got."""

from dataclasses import dataclass, field

from cuq_lsp.search.runner import Stop
from cuq_lsp.search.schedule import Execution


@dataclass
class Coverage:
    executions: int = 0
    finished: int = 0  # those in which every thread that ran returned
    cut_short: bool = False  # some ran out of steps
    reached: int = 0  # a bit for each site
    reached_by_two: int = 0  # by two threads of one execution
    stops: dict[Stop, int | None] = field(default_factory=dict)  # with the first site of each

    def add(self, execution: Execution) -> None:
        runners = execution.machine.runners
        reached = 0
        for runner in runners:
            self.reached_by_two |= reached & runner.sites
            reached |= runner.sites
        halts = [runner.halt for runner in runners if runner.halt is not None]
        for halt in halts:
            self.stops.setdefault(halt.stop, halt.site)
        self.reached |= reached
        self.executions += 1
        self.finished += all(runner.returned for runner in runners)
        self.cut_short |= execution.cut_short

    def include(self, other: "Coverage") -> None:
        self.executions += other.executions
        self.finished += other.finished
        self.cut_short |= other.cut_short
        self.reached |= other.reached
        self.reached_by_two |= other.reached_by_two
        self.stops = other.stops | self.stops
