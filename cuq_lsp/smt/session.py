"""One z3 context, driven by SMT-LIB text, which costs one call where z3's Python objects cost thousands.

Limits are in z3's own count of steps, so that answers do not depend on the machine.
"""

import re
from collections.abc import Iterable, Sequence
from enum import Enum

_LONGEST_TIMEOUT = 2**31 - 1  # milliseconds
_VALUE = re.compile(r"\((\w+)\s+(\(-\s+)?(\d+)")


class Answer(Enum):
    SAT = "sat"
    UNSAT = "unsat"
    UNKNOWN = "unknown"


class SmtSession:
    def __init__(self) -> None:
        import z3  # slow to import, and a cached result needs none

        self._context = z3.Context()
        self._evaluate = z3.Z3_eval_smtlib2_string
        self._unsent = ["(set-option :produce-unsat-cores true)(set-option :auto_config false)"]

    def send(self, *commands: str) -> None:
        """Commands that print nothing. They run with the next question."""
        self._unsent += commands

    def check(self, assumed: Iterable[str], rlimit: int) -> Answer:
        """Builds on what earlier checks learned. `assumed` names Boolean constants."""
        return Answer(self._ask(f"(set-option :rlimit {rlimit})(check-sat-assuming ({' '.join(assumed)}))"))

    def check_afresh(self, rlimit: int, seconds: float) -> Answer:
        """With a new solver that chooses its own settings, which suits products better."""
        tactic = f"(try-for (! smt :auto_config true) {min(max(1, 1000 * seconds), _LONGEST_TIMEOUT):.0f})"
        return Answer(self._ask(f"(set-option :rlimit {rlimit})(check-sat-using {tactic})"))

    def core_by_simplex(self, assumed: Iterable[str], rlimit: int) -> set[str] | None:
        """By z3's older arithmetic, whose tests of divisibility end some searches that the newer never does.

        None unless it finds the constants contradictory. The last check's model and core are lost.
        """
        self.send("(push)", *(f"(assert (! {name} :named {name}!))" for name in assumed))
        answer = self._ask(f"(set-option :rlimit {rlimit})(check-sat-using (! smt :arith.solver 2))")
        core = {name.removesuffix("!") for name in self.core()} if Answer(answer) is Answer.UNSAT else None
        self.send("(pop)")
        return core

    def values(self, names: Sequence[str]) -> dict[str, int]:
        """Of integer constants, in the model of the last check."""
        reply = self._ask(f"(get-value ({' '.join(names)}))") if names else ""
        return {name: -int(digits) if minus else int(digits) for name, minus, digits in _VALUE.findall(reply)}

    def core(self) -> set[str]:
        """Those of the assumed constants that the last check found contradictory."""
        return set(self._ask("(get-unsat-core)").strip("()").split())

    def steps(self) -> int:
        """All that the session has spent."""
        return int(self._ask("(get-info :rlimit)").strip("()").split()[1])

    def _ask(self, command: str) -> str:
        script, self._unsent = "".join((*self._unsent, command)), []
        return str(self._evaluate(self._context.ref(), script)).strip()
