"""Proves a kernel's obligations, under the needs that nobody's statement forbids, and lists the rest.

First each buffer of unknown size gets a need. What then fails may get one too, and is tried once more.
"""

from dataclasses import dataclass, replace

from cuq_lsp.assume.elements import EveryElement, assuming_elements, element_shape, is_written
from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.bounds.contents import ContentFlow
from cuq_lsp.checks.bounds.obligations import Obligations
from cuq_lsp.checks.bounds.outcome import (
    LARGEST_BUFFER,
    REAL_MEMORY,
    Analysis,
    OpenClaim,
    Requirement,
    at_most,
)
from cuq_lsp.checks.bounds.stated import limits_again, stated_lengths
from cuq_lsp.coq.data import Node
from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Param, Special, Wrap
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import Assert, Assume, Because, MemoryStmt, Stmt
from cuq_lsp.kernel.walk import expressions, rewrite, statements, subexpressions
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.prove.bounds.claims import Claim
from cuq_lsp.prove.bounds.elements import Need
from cuq_lsp.prove.bounds.prover import BoundsProver, Goals
from cuq_lsp.prove.bounds.weakest import MANY_NEEDS, NoNeed, Weakest, strongest
from cuq_lsp.prove.phases.formulas import unknowns_in

_MOST_HARD_FAILURES = 3  # a nonlinear goal can take seconds to fail
_Key = tuple[int, Aspect]


@dataclass(frozen=True)
class _Attempt:
    kernel: Kernel
    goals: Goals
    refutations: list[Node | None]  # of the claims

    @property
    def failed(self) -> list[Claim]:
        return [claim for claim, why in zip(self.goals.claims, self.refutations, strict=True) if not why]


def analyse(obligations: Obligations, budget: Budget) -> Analysis:
    return _Analyser(obligations, budget).run()


class _Analyser:
    def __init__(self, obligations: Obligations, budget: Budget) -> None:
        self._obligations = obligations
        self._stated = stated_lengths(obligations.lowered)
        self._lowered, self._layout = obligations.with_all_lengths()
        kernel = self._lowered.kernel
        self._limits_sizes = any(map(_may_wrap, statements(kernel.body)))
        self._standing = at_most(LARGEST_BUFFER, self._layout.values()) if self._limits_sizes else ()
        self._needs: dict[_Key, list[Need]] = {}
        self._latest: tuple[tuple[Need, ...], tuple[Need, ...]] = (), ()  # some needs, and their strongest
        self._lemmas: dict[_Key, list[Expr]] = {}
        self._assumed: set[int] = set()  # the sites of assertions that stay assumptions
        self._wrapped: list[MemoryStmt | Assert] = []
        self._open: dict[_Key, OpenClaim] = {}
        self._prover = BoundsProver(self._kernel(), self._layout, budget)
        self._contents = ContentFlow(kernel)

    def run(self) -> Analysis:
        goals = self._prover.goals(self._kernel())
        weakest = self._weakest(goals)
        for claim in filter(self._lacks_size, goals.claims):
            self._settle(claim, weakest)
        goals = self._prover.goals(self._kernel())
        weakest = self._weakest(goals)
        # The last result of a sum or product is the largest, so its need may cover the others.
        for claim in (claim for claim in goals.claims[::-1] if _is_overflow(claim.stmt)):
            self._settle_overflow(claim, weakest)
        attempt = self._attempt()
        for settle in (self._settle, self._settle_signs, self._give_up):
            weakest, before = self._weakest(attempt.goals), self._kernel()
            for claim in attempt.failed:
                if claim.key not in self._open:
                    settle(claim, weakest)
            attempt = attempt if self._kernel() == before else self._attempt()
        return self._analysis(attempt)

    def _attempt(self) -> _Attempt:
        kernel = self._kernel()
        goals = self._prover.goals(kernel)
        weakest, refutations, hard_failures = self._weakest(goals), list[Node | None](), 0
        for claim in goals.claims:
            lemmas, products = self._lemmas.get(claim.key, ()), weakest.products(claim)
            is_hard = bool(products) or any(map(_is_nonlinear, claim.holds.subterms()))
            if claim.key in self._open or (is_hard and hard_failures >= _MOST_HARD_FAILURES):
                refutations.append(None)
                continue
            why = self._prover.refute(claim.goal, lemmas, products)
            if lemmas and not why:
                why = self._prover.refute(claim.goal, (), products)
            refutations.append(why)
            hard_failures += is_hard and not why
        return _Attempt(kernel, goals, refutations)

    def _kernel(self, *more: Expr) -> Kernel:
        needs = self._listed()
        elements = (each for each in needs if isinstance(each, EveryElement))
        kernel = assuming_elements(self._lowered, elements).kernel
        plain = (each for each in needs if not isinstance(each, EveryElement))

        def assumed(stmt: Stmt) -> tuple[Stmt]:
            if isinstance(stmt, Assert) and stmt.site in self._assumed:
                return (Assume(stmt.site, stmt.condition, stmt.because),)
            return (stmt,)

        requires = (*kernel.requires, *self._standing, *plain, *more)
        return replace(kernel, body=rewrite(kernel.body, assumed), requires=requires)

    def _listed(self) -> list[Requirement]:
        return list(map(_requirement, self._strongest(self._all_needs())))

    def _all_needs(self) -> tuple[Need, ...]:
        return tuple(need for needs in self._needs.values() for need in needs)

    def _strongest(self, needs: tuple[Need, ...]) -> tuple[Need, ...]:
        if needs != self._latest[0]:
            self._latest = needs, tuple(strongest(self._prover, needs))
        return self._latest[1]

    def _lacks_size(self, claim: Claim) -> bool:
        """Whether it is about the end of a buffer whose size is not stated, and no guard sees to it."""
        length = self._length(claim)
        if length is None or length in self._stated or claim.aspect not in (Aspect.END, Aspect.ASSERTION):
            return False
        is_read = self._prover.context.formulas.make(length) in unknowns_in(claim.goal.facts)
        return not (is_read and self._prover.refute(claim.goal, quickly=True))

    def _settle_overflow(self, claim: Claim, weakest: Weakest) -> None:
        """The bound on its result is a lemma of the proof, and a need only if nothing else implies it."""
        needs = weakest.needs(claim, None, is_stated=False, may_be_impossible=True)
        if isinstance(needs, NoNeed) or self._has_elements(needs):
            return
        self._lemmas[claim.key] = conditions = [need.condition for need in needs]
        known = self._all_needs()
        known = self._strongest(known) if len(known) > MANY_NEEDS else known
        others = (need.condition for need in known if need.elements_of is None)
        is_covered = not needs or self._prover.implies(claim.goal, others, conditions)
        # The bound of a sum may be loose. That of a product is seldom so, and a failed proof of one is slow.
        if not is_covered and (weakest.products(claim) or not self._prover.refute(claim.goal)):
            self._settle(claim, weakest)

    def _settle(self, claim: Claim, weakest: Weakest) -> None:
        """Gives it a need, or leaves it to the search, or lets it stay a panic."""
        if claim.key in self._needs:
            return
        needs = weakest.needs(claim, self._length(claim), self._is_stated(claim))
        by_contents = self._comes_from_memory(claim) and not weakest.is_guarded(claim)
        if needs is NoNeed.IMPOSSIBLE and by_contents and _is_checked_index(claim.stmt):
            self._assumed.add(claim.stmt.site)
        elif needs is NoNeed.IMPOSSIBLE and self._bears_on_access(claim):
            self._open[claim.key] = OpenClaim(claim.stmt, claim.aspect, True, by_contents=by_contents)
        elif isinstance(needs, NoNeed):
            self._needs[claim.key] = []
        elif needs and self._bears_on_stated(claim, needs) and not self._may_be_listed(claim, needs):
            # Keeping threads away from an access that always fails is no cure.
            cure = () if self._obligations.always_fails(claim.stmt) else tuple(map(_requirement, needs))
            self._open[claim.key] = OpenClaim(claim.stmt, claim.aspect, True, cure)
        else:
            self._needs[claim.key] = needs

    def _settle_signs(self, claim: Claim, weakest: Weakest) -> None:
        if claim.key not in self._needs:  # it was proved until a need for something else went
            self._settle(claim, weakest)
        elif (signs := weakest.signs(claim)) and (
            self._narrow_elements(signs) or (self._is_stated(claim) and not self._has_elements(signs))
        ):
            cure = tuple(map(_requirement, signs))
            self._open[claim.key] = OpenClaim(claim.stmt, claim.aspect, True, cure)
        elif signs:
            self._needs[claim.key] += signs
        else:
            self._give_up(claim, weakest)

    def _give_up(self, claim: Claim, _: Weakest) -> None:
        self._needs.pop(claim.key, None)
        is_wrapped = any(isinstance(part.head, WrapTo) for part in claim.holds.subterms())
        if is_wrapped and self._length(claim) and not self._comes_from_memory(claim):
            self._wrapped.append(claim.stmt)
        by_contents = self._comes_from_memory(claim)
        if by_contents:
            is_reportable = self._is_stated(claim) and self._contents.is_limited(_index(claim.stmt))
        else:
            is_reportable = self._is_stated(claim) or claim.aspect in (Aspect.START, Aspect.ALIGNMENT)
        if not is_reportable and (_is_checked_index(claim.stmt) or not self._bears_on_access(claim)):
            self._assumed.add(claim.stmt.site)
        else:
            self._open[claim.key] = OpenClaim(
                claim.stmt, claim.aspect, is_reportable, by_contents=by_contents
            )

    def _bears_on_stated(self, claim: Claim, needs: list[Need]) -> bool:
        allows_negative = claim.aspect is Aspect.START and self._narrow_elements(needs)
        return allows_negative or self._is_stated(claim) or self._rests_on_guard(claim, needs)

    def _may_be_listed(self, claim: Claim, needs: list[Need]) -> bool:
        """A need never narrows what was stated. Elements with no such limit, an undeclared block and huge
        buffers were not, and an argument that is itself a checked index has its panic for a precondition."""
        leaves = {part for need in needs for part in subexpressions(need.condition)}
        sizes = [leaf for leaf in leaves if isinstance(leaf, Param | Special)]
        if not self._narrow_elements(needs) and (
            self._has_elements(needs) or all(map(_is_block_size, sizes))
        ):
            return True
        if _is_checked_index(claim.stmt) and self._is_uniform(claim):
            return True
        if not _is_overflow(claim.stmt):
            return False
        if any(isinstance(leaf, Const) and leaf.value > LARGEST_BUFFER for leaf in leaves):
            return True
        stated = (each for each in self._layout.values() if each.length in self._stated)
        smaller = self._prover.goals(self._kernel(*at_most(REAL_MEMORY, stated)))
        goal = next(each.goal for each in smaller.claims if each.key == claim.key)
        return self._prover.implies(goal, (), [need.condition for need in needs])

    def _rests_on_guard(self, claim: Claim, needs: list[Need]) -> bool:
        """No longer slice would do, so the kernel's own test of the length has stated it."""
        length = self._length(claim)
        return length is not None and not any(length in subexpressions(need.condition) for need in needs)

    @staticmethod
    def _is_uniform(claim: Claim) -> bool:
        return bool(claim.holds.unknowns) and all(
            isinstance(each.head, Param) for each in claim.holds.unknowns
        )

    @staticmethod
    def _has_elements(needs: list[Need]) -> bool:
        return any(need.elements_of is not None for need in needs)

    def _narrow_elements(self, needs: list[Need]) -> bool:
        elements = (each for each in map(_requirement, needs) if isinstance(each, EveryElement))
        return any(limits_again(each, self._obligations.elements) for each in elements)

    def _is_stated(self, claim: Claim) -> bool:
        stmt = claim.stmt
        if isinstance(stmt, Assert) and stmt.because is Because.OVERFLOW:
            return any(self._layout[each].length in self._stated for each in self._indexed_by(stmt))
        if isinstance(stmt, Assert):
            limit = self._obligations.limit_of(stmt)
            return limit in self._stated or isinstance(limit, Const) or limit is None or _is_fixed(stmt)
        length = self._layout[stmt.access.buffer].length
        has_tail = claim.aspect is Aspect.ALIGNMENT and self._has_scalar_tail(stmt)
        return isinstance(length, Const) or length in self._stated or has_tail

    def _indexed_by(self, stmt: Assert) -> frozenset[int]:
        return self._obligations.indexed_by(stmt).intersection(self._layout)

    def _bears_on_access(self, claim: Claim) -> bool:
        stmt = claim.stmt
        return not (isinstance(stmt, Assert) and _is_overflow(stmt)) or bool(self._indexed_by(stmt))

    def _has_scalar_tail(self, wide: MemoryStmt) -> bool:
        """Then the kernel means to handle sizes that are no multiple of the vector."""
        alignments: dict[int, int] = {}
        for site, stmt in self._obligations.statements.items():
            if isinstance(stmt, MemoryStmt) and stmt.access.buffer == wide.access.buffer:
                operation = self._obligations.operations[site]
                alignments[operation] = max(stmt.access.alignment, alignments.get(operation, 1))
        return min(alignments.values()) < wide.access.alignment

    def _length(self, claim: Claim) -> Param | None:
        stmt = claim.stmt
        if isinstance(stmt, Assert):
            length = self._obligations.limit_of(stmt)
        else:
            length = self._layout[stmt.access.buffer].length if claim.aspect is Aspect.END else None
        return length if isinstance(length, Param) else None

    def _comes_from_memory(self, claim: Claim) -> bool:
        return self._contents.reach(_index(claim.stmt))

    def _weakest(self, goals: Goals) -> Weakest:
        kernel, origins = self._lowered.kernel, self._lowered.buffer_origins
        elements = {
            buffer
            for buffer in self._layout
            if kernel.buffers[buffer].space is Space.GLOBAL
            and element_shape(origins[buffer])
            and not is_written(kernel, buffer)
        }
        least = {length: size for length, size in self._stated.items() if size is not None}
        return Weakest(self._prover, goals, least, elements)

    def _analysis(self, attempt: _Attempt) -> Analysis:
        for claim in attempt.failed:
            self._open.setdefault(claim.key, OpenClaim(claim.stmt, claim.aspect, is_reportable=False))
        invariants = [] if self._open else list(map(self._prover.refute, attempt.goals.invariants))
        refutations = (*invariants, *attempt.refutations)
        return Analysis(
            replace(self._lowered, kernel=attempt.kernel),
            self._layout,
            tuple(self._listed()),
            tuple(self._open.values()),
            tuple(self._wrapped),
            (self._prover.view, tuple(filter(None, refutations))) if all(refutations) else None,
            self._limits_sizes,
        )


def _requirement(need: Need) -> Requirement:
    return need.condition if need.elements_of is None else EveryElement(need.elements_of, need.condition)


def _index(stmt: MemoryStmt | Assert) -> Expr:
    return stmt.value if isinstance(stmt, Assert) else stmt.access.offset


def _is_overflow(stmt: Stmt) -> bool:
    return isinstance(stmt, Assert) and stmt.because is Because.OVERFLOW


def _is_nonlinear(term: Term) -> bool:
    is_by_constant = any(isinstance(operand.head, int) for operand in term.operands[1:])
    return term.head in (Op.DIV, Op.MOD, Op.SHL, Op.SHR, Op.AND, Op.XOR) and not is_by_constant


def _is_checked_index(stmt: Stmt) -> bool:
    return isinstance(stmt, Assert) and stmt.because is Because.PANIC


def _is_fixed(index: Assert) -> bool:
    """Whether the length comes to a constant, as that of `xs[i..i + 4]` does."""
    test = index.condition
    return isinstance(test, Binary) and test.left == index.value and isinstance(test.right, Const)


def _is_block_size(leaf: Expr) -> bool:
    return isinstance(leaf, Special) and leaf.geometry is Geometry.BLOCK_DIM


def _may_wrap(stmt: Stmt) -> bool:
    """At 64 bits, which only the size of the buffers rules out."""
    parts = (part for expr in expressions(stmt) for part in subexpressions(expr))
    if _is_overflow(stmt):
        return any(isinstance(part, Const) and part.value > LARGEST_BUFFER for part in parts)
    return any(isinstance(part, Wrap) and part.bits == 64 for part in parts)
