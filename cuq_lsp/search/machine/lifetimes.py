"""Notices a use of a block's shared memory before it has started, or that may outlast it.

Mirrors `hosts_alive` in `coq/Kernel/Asynchrony.v`.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from cuq_lsp.search.machine.causality import Causality
from cuq_lsp.search.machine.gates import Mention
from cuq_lsp.search.machine.runner import Runner
from cuq_lsp.search.witness import Violation

# Takes the thread and its event, and the positions of other events that show the fault. It may return.
Report = Callable[[Violation, Runner, Mention, Sequence[int]], None]


class Lifetimes:
    def __init__(
        self, causality: Causality, runners: Sequence[Runner], block_size: int, cluster: int, report: Report
    ) -> None:
        self._block_size, self._cluster, self._report = block_size, cluster, report
        self._started = {block: causality.moment() for block in sorted({each.block for each in runners})}
        self._returns: defaultdict[int, list[int]] = defaultdict(list)  # positions, by block
        self._known: defaultdict[int, int] = defaultdict(int)  # the views of those returns
        # By host, and then by the segments of which one in a view shows that the use is over.
        self._uses: defaultdict[int, dict[tuple[int, int], tuple[Runner, Mention]]] = defaultdict(dict)
        for runner in runners:
            runner.view |= self._started[runner.block]

    def rely(self, runner: Runner, host: int, use: Mention, over: int) -> None:
        if host // self._cluster != runner.block // self._cluster:
            self._report(Violation.OUTSIDE_CLUSTER, runner, use, ())
        elif not runner.view & self._started.get(host, 0):
            self._report(Violation.BEFORE_START, runner, use, ())
        elif len(self._returns[host]) == self._block_size:
            self._report(Violation.AFTER_EXIT, runner, use, self._returns[host])
        else:
            self._uses[host].setdefault((over, use[0]), (runner, use))

    def leave(self, runner: Runner) -> None:
        returns = self._returns[runner.block]
        returns.append(runner.position)
        self._known[runner.block] |= runner.view
        if len(returns) == self._block_size:
            for (over, _), (user, use) in reversed(self._uses.pop(runner.block, {}).items()):
                if not over & self._known[runner.block]:
                    self._report(Violation.AFTER_EXIT, user, use, returns)
