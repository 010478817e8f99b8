"""Gives z3 a goal as linear integer arithmetic, in which each monomial is a variable."""

from collections.abc import Iterable

from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Conj, Formula, Nonneg, equation
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial
from cuq_lsp.smt import terms as smt
from cuq_lsp.smt.session import Answer, SmtSession

_LINEAR_LIMIT = 400_000
_NONLINEAR_LIMIT = 60_000


class LinearSolver:
    """Solves one problem after another; `begin` forgets the last."""

    def __init__(self) -> None:
        self._session = SmtSession()
        self._session.send("(push)")
        self._texts: dict[Formula, str] = {}
        self._declared: dict[str, Monomial] = {}
        self._labelled: dict[Formula, str] = {}
        self._assertions: list[str] = []  # held back until their monomials have been declared
        self._limit = _LINEAR_LIMIT

    def begin(self) -> None:
        self._declared, self._labelled, self._assertions, self._limit = {}, {}, [], _LINEAR_LIMIT
        self._session.send("(pop)(push)")

    def declare(self, monomial: Monomial) -> None:
        self._declared[_name(monomial)] = monomial
        self._session.send(f"(declare-const {_name(monomial)} Int)")

    def require(self, formula: Formula) -> None:
        self._assertions.append(f"(assert {self._text(formula)})")

    def offer(self, formula: Formula) -> None:
        """Makes a formula available to `check`."""
        if formula not in self._labelled:
            label = self._labelled[formula] = f"f{len(self._labelled)}"
            self._assertions.append(
                f"(declare-const {label} Bool)(assert (=> {label} {self._text(formula)}))"
            )

    def require_product(self, monomial: Monomial) -> None:
        factors = " ".join(_name((atom,)) for atom in monomial)
        self._assertions.append(f"(assert (= {_name(monomial)} (* {factors})))")
        self._limit = _NONLINEAR_LIMIT

    def check(self, assumed: Iterable[Formula]) -> Answer:
        self._session.send(*self._assertions)
        self._assertions = []
        return self._session.check((self._labelled[formula] for formula in assumed), self._limit)

    def steps(self) -> int:
        """All that z3 has spent, by its own count."""
        return self._session.steps()

    def values(self) -> dict[Monomial, int]:
        values = self._session.values(list(self._declared))
        return {self._declared[name]: value for name, value in values.items()}

    def core(self) -> list[Formula]:
        labels = self._session.core()
        return [formula for formula, label in self._labelled.items() if label in labels]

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
    summands = " ".join(f"(* {smt.text(k)} {_name(monomial)})" for monomial, k in poly.varying(p))
    return f"({relation} (+ 0 {summands}) {smt.text(-poly.constant_of(p))})"


def _name(monomial: Monomial) -> str:
    return "m" + "_".join(map(str, monomial))
