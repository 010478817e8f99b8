"""A goal seen as a linear problem, which grows by lemmas until z3 refutes it or none helps."""

from collections.abc import Iterable, Iterator
from math import prod

from cuq_lsp.kernel.expr import BitCount, Op
from cuq_lsp.prove.arith import lemmas
from cuq_lsp.prove.arith import polynomial as poly
from cuq_lsp.prove.arith.formula import Algebra, Formula, Nonneg, equation
from cuq_lsp.prove.arith.lemmas import Lemma
from cuq_lsp.prove.arith.linear import LinearSolver
from cuq_lsp.prove.arith.polynomial import Monomial, Polynomial
from cuq_lsp.prove.arith.terms import Term

_LEMMAS_AT_ONCE = 60


class Abstraction:
    """The dictionaries with None for values are sets that keep their order, so that results repeat."""

    def __init__(self, algebra: Algebra, solver: LinearSolver, wants_core: bool) -> None:
        self.algebra = algebra
        self.solver = solver
        self._wants_core = wants_core
        self.sources: dict[Formula, int | Lemma] = {}  # a hypothesis's position, or a lemma
        self.atoms: list[Term] = []
        self.monomials: dict[Monomial, None] = {}
        self.literals: dict[Nonneg, None] = {}
        self.equations: dict[Polynomial, None] = {}  # asserted or under a disjunction
        self.cofactors: dict[Polynomial, dict[Polynomial, None]] = {}  # what each factor is multiplied by
        self._visited: set[Term | Formula | Lemma] = set()
        self.guessed = 0  # lemmas that a guess called for

    def assume(self, condition: Term, source: int | Lemma) -> None:
        formula = self.algebra.formula(condition, True)
        if isinstance(source, Lemma) and source.rule is lemmas.scale:
            for literal in formula.literals:  # finding more such lemmas in these would never end
                self._declare_all(literal.polynomial)
        else:
            self.mention(condition, True)
        if formula.decided is not True and formula not in self.sources:
            self.sources[formula] = source
            (self.solver.offer if self._wants_core else self.solver.require)(formula)

    def assumed(self) -> Iterable[Formula]:
        """What to pass to `LinearSolver.check`."""
        return self.sources if self._wants_core else ()

    def try_lemmas(self, wanted: Iterable[Lemma]) -> bool:
        """Learns the first few that are new, and says whether there were any."""
        fresh = [lemma for lemma in dict.fromkeys(wanted) if lemma not in self._visited][:_LEMMAS_AT_ONCE]
        for lemma in fresh:
            self._learn(lemma)
        self.guessed += len(fresh)
        return bool(fresh)

    def _learn(self, lemma: Lemma) -> None:
        if lemma in self._visited:
            return
        self._visited.add(lemma)
        if lemma.rule is lemmas.vanish:
            self._visited.add(lemma.operands[0] * lemma.operands[1])  # not a product to reason about
        self.assume(lemma.statement(), lemma)

    def mention(self, condition: Term, wanted: bool) -> Formula:
        formula = self.algebra.formula(condition, wanted)
        self._note_products(condition)
        self._note(formula)
        return formula

    def note_product(self, p: Polynomial, q: Polynomial) -> None:
        if poly.varying(p) and poly.varying(q):
            for factor, other in ((p, q), (q, p)):
                unit = poly.primitive(factor)
                self.cofactors.setdefault(unit, {})[other if factor[-1][1] > 0 else poly.scale(other, -1)] = (
                    None
                )

    def products(self) -> list[Monomial]:
        return [monomial for monomial in self.monomials if len(monomial) > 1]

    def _note_products(self, term: Term) -> None:
        if term not in self._visited and term.head in _TRANSPARENT:
            self._visited.add(term)
            if term.head is Op.MUL:
                self.note_product(*map(self.algebra.polynomial, term.operands))
            for operand in term.operands:
                self._note_products(operand)

    def _note(self, formula: Formula) -> None:
        if formula in self._visited:
            return
        self._visited.add(formula)
        if isinstance(formula, Nonneg):
            self.literals[formula] = None
            self._declare_all(formula.polynomial)
            return
        if (zero := equation(formula)) is not None:
            self.equations[poly.primitive(zero)] = None
        self._note(formula.left)
        self._note(formula.right)

    def _declare(self, monomial: Monomial) -> None:
        if monomial in self.monomials:
            return
        self.monomials[monomial] = None
        self.solver.declare(monomial)
        if len(monomial) > 1:
            for number in monomial:
                self._declare((number,))
            return
        atom = self.algebra.terms.numbered[monomial[0]]
        self.atoms.append(atom)
        if atom.operands:
            if atom.head is not BitCount.LENGTH:  # see `atoms.length_lemmas`
                self._learn(Lemma(lemmas.meaning, (atom,)))
            for operand in atom.operands:
                self._declare_all(self.algebra.polynomial(operand))
            for lemma in _mask_lemmas(atom):
                self._learn(lemma)

    def _declare_all(self, p: Polynomial) -> None:
        for monomial, _ in poly.varying(p):
            self._declare(monomial)


class Guess:
    """z3's values for the monomials, which need not agree with the atoms that they multiply."""

    def __init__(self, abstraction: Abstraction) -> None:
        self._algebra = abstraction.algebra
        self.values = abstraction.solver.values()
        self.values[()] = 1

    def of_monomial(self, monomial: Monomial) -> int:
        known = self.values.get(monomial)
        return prod(self.values.get((atom,), 0) for atom in monomial) if known is None else known

    def of_polynomial(self, p: Polynomial) -> int:
        return sum(k * self.of_monomial(monomial) for monomial, k in p)

    def __call__(self, term: Term) -> int:
        return self.of_polynomial(self._algebra.polynomial(term))


_TRANSPARENT = frozenset((Op.ADD, Op.SUB, Op.MUL, Op.EQ, Op.NE, Op.LT, Op.LE, Op.BOTH, Op.EITHER))


def _mask_lemmas(atom: Term) -> Iterator[Lemma]:
    if atom.head is Op.AND:
        left, right = atom.operands
        if isinstance(right.head, int):
            yield from mask_steps(left, right, right.head)
        elif isinstance(left.head, int):
            yield Lemma(lemmas.commute, (atom,))


def mask_steps(a: Term, b: Term, mask: int) -> Iterator[Lemma]:
    """Spells out `a & b` for when `b` is this mask. The atoms that it brings in give the other steps."""
    if mask not in (0, -1):
        run = ((mask ^ (mask >> 1)) & -(mask ^ (mask >> 1))).bit_length()
        yield Lemma(lemmas.mask_step, (a, b, a.table.make(mask), a.table.make(run)))
