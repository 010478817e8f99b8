"""A z3 session over linear integer arithmetic in which each monomial is a variable.

It speaks SMT-LIB text, which costs one call where z3's Python objects cost thousands.
"""

import re
from collections.abc import Iterable
from enum import Enum

from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Conj, Formula, Nonneg, equation
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial

_LINEAR_LIMIT = 400_000
_NONLINEAR_LIMIT = 60_000
_VALUE = re.compile(r"\((m[\d_]+)\s+(\(-\s+)?(\d+)")


class Answer(Enum):
    SAT = "sat"
    UNSAT = "unsat"
    UNKNOWN = "unknown"


class Session:
    """Solves one problem after another; `begin` forgets the last."""

    def __init__(self) -> None:
        import z3

        self._context = z3.Context()
        self._evaluate = z3.Z3_eval_smtlib2_string
        self._texts: dict[Formula, str] = {}
        self._declared: dict[str, Monomial] = {}
        self._labelled: dict[Formula, str] = {}
        self._pending = [
            "(set-option :produce-unsat-cores true)(set-option :auto_config false)",
            "(push)",
        ]
        self._limit = _LINEAR_LIMIT
        self._assertions_at = 0  # declarations go before this

    def begin(self) -> None:
        self._declared, self._labelled, self._limit = {}, {}, _LINEAR_LIMIT
        self._pending.append("(pop)(push)")
        self._assertions_at = len(self._pending)

    def declare(self, monomial: Monomial) -> None:
        self._declared[_name(monomial)] = monomial
        self._pending.insert(self._assertions_at, f"(declare-const {_name(monomial)} Int)")
        self._assertions_at += 1

    def require(self, formula: Formula) -> None:
        self._pending.append(f"(assert {self._text(formula)})")

    def offer(self, formula: Formula) -> None:
        """Makes a formula available to `check`."""
        if formula not in self._labelled:
            label = self._labelled[formula] = f"f{len(self._labelled)}"
            self._pending.append(f"(declare-const {label} Bool)(assert (=> {label} {self._text(formula)}))")

    def require_product(self, monomial: Monomial) -> None:
        factors = " ".join(_name((atom,)) for atom in monomial)
        self._pending.append(f"(assert (= {_name(monomial)} (* {factors})))")
        self._limit = _NONLINEAR_LIMIT

    def check(self, assumed: Iterable[Formula]) -> Answer:
        labels = " ".join(self._labelled[formula] for formula in assumed)
        return Answer(self._run(f"(set-option :rlimit {self._limit})(check-sat-assuming ({labels}))").strip())

    def values(self) -> dict[Monomial, int]:
        if not self._declared:
            return {}
        reply = self._run(f"(get-value ({' '.join(self._declared)}))")
        return {
            self._declared[name]: -int(digits) if minus else int(digits)
            for name, minus, digits in _VALUE.findall(reply)
        }

    def core(self) -> list[Formula]:
        labels = set(re.findall(r"f\d+", self._run("(get-unsat-core)")))
        return [formula for formula, label in self._labelled.items() if label in labels]

    def _run(self, command: str) -> str:
        script = "".join((*self._pending, command))
        self._pending, self._assertions_at = [], 0
        return str(self._evaluate(self._context.ref(), script))

    def _text(self, formula: Formula) -> str:
        if formula not in self._texts:
            if isinstance(formula, Nonneg):
                text = _comparison(">=", formula.polynomial)
            elif (zero := equation(formula)) is not None:
                text = _comparison("=", zero)
            else:
                connective = "and" if isinstance(formula, Conj) else "or"
                text = f"({connective} {self._text(formula.left)} {self._text(formula.right)})"
            self._texts[formula] = text
        return self._texts[formula]


def _comparison(relation: str, p: Polynomial) -> str:
    summands = " ".join(f"(* {_number(k)} {_name(monomial)})" for monomial, k in poly.varying(p))
    return f"({relation} (+ 0 {summands}) {_number(-poly.constant_of(p))})"


def _name(monomial: Monomial) -> str:
    return "m" + "_".join(map(str, monomial))


def _number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"
