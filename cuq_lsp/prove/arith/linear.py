"""Gives z3 a goal as linear integer arithmetic, in which each monomial is a variable."""

from collections.abc import Iterable
from functools import lru_cache

from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Conj, Formula, Nonneg, equation
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial
from cuq_lsp.smt import terms as smt
from cuq_lsp.smt.session import Answer, SmtSession

_LINEAR_LIMIT = 400_000
_NONLINEAR_LIMIT = 60_000


class Series:
    """What a series of problems shares."""

    def __init__(self) -> None:
        self.texts: dict[Formula, str] = {}
        self._key = object()

    @property
    def session(self) -> SmtSession:
        return _session(self._key)


@lru_cache(maxsize=2)
def _session(_: object) -> SmtSession:
    """A context takes 16 MB, and is ten times quicker to make in memory that an earlier one has freed."""
    session = SmtSession()
    session.send("(push)")
    return session


class LinearSolver:
    """For one problem. The next one of the same series ends it."""

    def __init__(self, series: Series) -> None:
        self._session, self._texts = series.session, series.texts
        self._session.send("(pop)(push)")
        self._declared: dict[str, Monomial] = {}
        self._labelled: dict[Formula, str] = {}
        self._assertions: list[str] = []  # held back until their monomials have been declared
        self._limit = _LINEAR_LIMIT
        self._core: set[str] | None = None  # of the last check, if only a second opinion settled it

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
        labels = list(dict.fromkeys(self._labelled[formula] for formula in assumed))
        answer, self._core = self._session.check(labels, self._limit), None
        if answer is Answer.UNKNOWN and self._limit == _LINEAR_LIMIT:
            self._core = self._session.core_by_simplex(labels, _LINEAR_LIMIT)
        return answer if self._core is None else Answer.UNSAT

    def steps(self) -> int:
        """All that z3 has spent, by its own count."""
        return self._session.steps()

    def values(self) -> dict[Monomial, int]:
        values = self._session.values(list(self._declared))
        return {self._declared[name]: value for name, value in values.items()}

    def core(self) -> list[Formula]:
        labels = self._session.core() if self._core is None else self._core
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
    parts = [_name(x) if k == 1 else f"(* {smt.text(k)} {_name(x)})" for x, k in poly.varying(p)]
    total = parts[0] if len(parts) == 1 else f"(+ 0 {' '.join(parts)})"
    return f"({relation} {total} {smt.text(-poly.constant_of(p))})"


@lru_cache(maxsize=4096)
def _name(monomial: Monomial) -> str:
    return "m" + "_".join(map(str, monomial))
