"""Has Coq check witnesses and certificates."""

import re
from collections.abc import Iterable

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq import theorems
from cuq_lsp.coq.outcome import Accepted, Outcome, Refused, Unavailable
from cuq_lsp.coq.program import CoqUnavailable
from cuq_lsp.coq.runner import Runner
from cuq_lsp.coq.workspace import Progress

_USUAL_MODULES = (theorems.WITNESS_MODULE, theorems.PHASES_MODULE, theorems.PROTOCOL_MODULE)
_LONGEST_REASON = 2000

_FAULTS = {
    "LaunchNotAdmitted": "its launch does not meet the assumptions",
    "Stuck": "event {} cannot happen",
    "OtherValues": "the kernel computes other values",
    "Inconsistent": "the memory model forbids one of its reads",
    "NoViolation": "the two events are no violation",
}


class CoqChecker:
    """Starts Coq on first use and again after any fault. Raises only `Cancelled`."""

    def __init__(
        self, program: str | None = None, progress: Progress = lambda message: None, megabytes: int = 1024
    ) -> None:
        """`program` names `coqc` or `rocq`. `progress` hears of each module that has to be compiled."""
        self._runner = Runner(program, progress, megabytes << 20)

    def warm_up(self, budget: Budget, modules: Iterable[str] = _USUAL_MODULES) -> Outcome:
        """Compiles these modules if the cache lacks them, and loads them."""
        return self.load(theorems.Script(tuple(modules), ""), budget)

    def load(self, script: theorems.Script, budget: Budget) -> Outcome:
        try:
            reply = self._runner.run(script.modules, script.text, budget)
        except CoqUnavailable as error:
            return Unavailable(str(error))
        if reply.loaded:
            return Accepted(reply.printed)
        return Refused(self._diagnose(script, budget) or reply.printed[-_LONGEST_REASON:])

    def close(self) -> None:
        self._runner.close()

    def _diagnose(self, script: theorems.Script, budget: Budget) -> str | None:
        outcome = script.diagnosis and self.load(theorems.Script(script.modules, script.diagnosis), budget)
        fault = isinstance(outcome, Accepted) and re.search(r"= Check\.(\w+)(?: (\d+))?", outcome.printed)
        return _FAULTS[fault[1]].format(int(fault[2] or 1) - 1) if fault and fault[1] in _FAULTS else None
