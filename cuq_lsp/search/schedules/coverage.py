"""How far the executions of a search got."""

import operator
from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from itertools import permutations

from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.search.machine.points import Stop
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.schedules.schedule import Execution


@dataclass
class Coverage:
    executions: int = 0
    finished: int = 0  # those in which every thread that ran returned
    cut_short: int = 0  # those that ran out of steps
    reached: int = 0  # a bit for each site
    # For each execution, the sets of sites that its threads reached. One that several did is there twice.
    site_sets: set[tuple[int, ...]] = field(default_factory=set)
    stops: dict[Stop, int | None] = field(default_factory=dict)  # with the first site of each

    def add(self, execution: Execution) -> None:
        runners = execution.machine.runners
        parts = Counter([runner.sites for runner in runners])
        self.site_sets.add(
            tuple(sorted([*parts, *(sites for sites, threads in parts.items() if threads > 1)]))
        )
        halts = [runner.halt for runner in runners if runner.halt is not None]
        for halt in halts:
            self.stops.setdefault(halt.stop, halt.site)
        self.reached |= reduce(operator.or_, parts, 0)
        self.executions += 1
        self.finished += all(runner.returned for runner in runners)
        self.cut_short += execution.cut_short

    def unreached(self, facts: StaticFacts) -> list[MemoryStmt]:
        return [stmt for stmt in facts.contested if not self.reached & facts.site_bits[stmt.site]]

    def has_pair(self, first: int, second: int) -> bool:
        """Whether, in one execution, one thread reached the first site's bit and another the second's."""
        return any(
            one & first and other & second for sets in self.site_sets for one, other in permutations(sets, 2)
        )

    def include(self, other: "Coverage") -> None:
        self.executions += other.executions
        self.finished += other.finished
        self.cut_short += other.cut_short
        self.reached |= other.reached
        self.site_sets |= other.site_sets
        self.stops = other.stops | self.stops
