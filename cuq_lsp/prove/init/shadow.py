"""One thread's code with a register for each mark, which fails where a marked value is used.

Mirrors `coq/Init/Shadow.v`. Register `x` becomes `2 * x`, and its mark is in `2 * x + 1`.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import count
from typing import assert_never

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.dependence import Dependences
from cuq_lsp.kernel.expr import ZERO, Op, Var
from cuq_lsp.kernel.walk import by_site, rewrite, statements, target_of, variables
from cuq_lsp.prove.arith.terms import SELECT, Term
from cuq_lsp.prove.init.goals import claim_at, rank_of_lane
from cuq_lsp.prove.init.outcome import is_shuffle
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation

_DECIDED_BY_ZERO = (Op.MUL, Op.AND, Op.BOTH)


class Shadow:
    def __init__(self, context: ProofContext, claims: Mapping[int, Term]) -> None:
        self._context, self._claims, self._formulas = context, claims, context.formulas
        self._false, self._true = self._formulas.false, self._formulas.true
        self._plain, self._taint = context.pairs.first, cache(self._taint_of)
        body = context.kernel.body
        self._sites = count(max(by_site(body), default=0) + 1)
        flow = Dependences[int]()
        for stmt in statements(body):
            if isinstance(stmt, s.Assign):
                flow.add(stmt.target, variables(stmt.value))
        claimed = (target_of(stmt) for site, stmt in by_site(body).items() if site in claims)
        self.suspects = flow.ahead(filter(None, claimed))
        self.origins: dict[int, int] = {}  # for each assertion, the site of the statement that it is about
        self.offers: dict[int, int] = {}  # the same for those about what a shuffle is offered
        self.body = rewrite(body, lambda stmt: list(self._shadow(stmt)))

    def _shadow(self, stmt: s.Stmt) -> Iterator[s.Stmt]:
        term, expression = self._formulas.of, self._formulas.expression
        match stmt:
            case s.Assign(target, value):
                yield from self._mark(0, target, self._taint(term(value)))
                yield s.Assign(2 * target, expression(self._plain(term(value))))
            case s.Havoc(site, target, bits):
                yield from self._mark(site, target, self._false)
                yield s.Havoc(site, 2 * target, bits)
            case s.Assume(site, condition, because):
                yield from self._never(site, self._taint(term(condition)))
                yield s.Assume(site, expression(self._plain(term(condition))), because)
            case s.If(site, condition, then, otherwise):
                yield from self._never(site, self._taint(term(condition)))
                yield s.If(site, expression(self._plain(term(condition))), then, otherwise)
            case s.Load() | s.Store() | s.Update():
                yield from self._access(stmt)
            case s.Meet():
                yield from self._meeting(stmt)
            case s.Operate(site, _, operands):
                taint = self._false
                for operand in reversed(operands):
                    taint = self._either(self._taint(term(operand)), taint)
                yield from self._never(site, taint)
            case s.Fence():
                pass
            case s.Loop() | s.Block() | s.Exit() | s.Return() | s.Unsupported():
                yield stmt
            case _:
                assert_never(stmt)

    def _access(self, stmt: s.MemoryStmt) -> Iterator[s.Stmt]:
        offset = self._formulas.of(stmt.access.offset)
        yield from self._never(stmt.site, self._taint(offset))
        if not isinstance(stmt, s.Store):
            yield from self._mark(stmt.site, stmt.target, self._unclaimed(stmt.site, self._plain(offset)))
            yield s.Havoc(stmt.site, 2 * stmt.target, 8 * stmt.access.width)
        if not isinstance(stmt, s.Load):
            yield from self._never(stmt.site, self._taint(self._formulas.of(stmt.value)))

    def _meeting(self, stmt: s.Meet) -> Iterator[s.Stmt]:
        offer, lane = map(self._formulas.of, (stmt.offer, stmt.lane))
        offered, received = self._true, self._true if is_shuffle(stmt) else self._false
        if stmt.mask is not None:
            yield from self._never(
                stmt.site, self._either(self._taint(self._formulas.of(stmt.mask)), self._taint(lane))
            )
            if stmt.collective is s.Collective.SHUFFLE:
                offered = claim_at(self._claims, stmt.site, self._context.pairs.rank)
                received = self._unclaimed(stmt.site, rank_of_lane(self._context, self._plain(lane)))
        for assertion in self._never(
            stmt.site, self._provided(self._taint(offer), offered), self._taint(offer)
        ):
            self.offers |= {assertion.site: stmt.site} if is_shuffle(stmt) else {}
            yield assertion
        if stmt.target is not None:
            yield from self._mark(stmt.site, stmt.target, received)
            yield s.Meet(stmt.site, target=2 * stmt.target)

    def _never(self, site: int, taint: Term, shown: Term | None = None) -> Iterator[s.Assert]:
        if taint is not self._false:
            self.origins[own := next(self._sites)] = site
            value = self._formulas.expression(shown) if shown else ZERO
            yield s.Assert(own, self._formulas.expression(negation(taint)), s.Because.PANIC, value)

    def _mark(self, site: int, target: int, taint: Term) -> Iterator[s.Stmt]:
        if target in self.suspects:
            yield s.Assign(2 * target + 1, self._formulas.expression(taint))
        else:
            yield from self._never(site, taint)

    def _unclaimed(self, site: int, value: Term) -> Term:
        claim = claim_at(self._claims, site, value)
        return self._false if claim is self._true else negation(claim)

    def _taint_of(self, term: Term) -> Term:
        """Not 0 whenever the term is tainted."""
        if isinstance(term.head, Var):
            return (
                self._formulas.variable(2 * term.head.index + 1)
                if term.head.index in self.suspects
                else self._false
            )
        taints = list(map(self._taint, term.operands))
        if len(taints) < 2:
            return next(iter(taints), self._false)
        if term.head is SELECT:
            test, yes, no = taints
            return self._either(
                test, yes if yes is no else self._formulas.select(self._plain(term.operands[0]), yes, no)
            )
        left, right = taints
        if term.head not in (*_DECIDED_BY_ZERO, Op.EITHER):
            return self._either(left, right)
        a, b = (
            negation(each) if term.head is Op.EITHER else each for each in map(self._plain, term.operands)
        )
        return self._either(self._provided(left, self._either(right, b)), self._provided(right, a))

    def _either(self, a: Term, b: Term) -> Term:
        return b if a is self._false else a if b is self._false else a | b

    def _provided(self, a: Term, b: Term) -> Term:
        return a if a is self._false or b is self._true else a & b
