"""Guesses when a read or a shuffle gets a supplied value, and shows that the rest is discarded."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import groupby
from math import prod

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Binary, Geometry, Op
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.walk import statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.init.goals import block_volume
from cuq_lsp.prove.init.inversion import substituted
from cuq_lsp.prove.init.outcome import is_shuffle
from cuq_lsp.prove.init.planning import Counted, SupplyPlanner
from cuq_lsp.prove.init.shadow import Shadow
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import now
from cuq_lsp.prove.phases.invariants import infer_invariants, surviving
from cuq_lsp.prove.phases.masks import has_lane
from cuq_lsp.prove.phases.obligations import Goal, Purpose, claim_goal
from cuq_lsp.prove.phases.symbolic_state import register_key, term_of
from cuq_lsp.prove.phases.views import WATCHED, View

_MOST_RANGES = 8


class ShadowProof:
    def __init__(self, context: ProofContext, claims: Mapping[int, Term]) -> None:
        self.claims = dict(claims)
        self.shadow = shadow = Shadow(context, claims)
        assertions = (stmt for stmt in statements(shadow.body) if isinstance(stmt, s.Assert))
        watched = {each.site: Binary(Op.BOTH, each.condition, each.value) for each in assertions}
        self.context = context.about(replace(context.kernel, body=shadow.body), watched)
        followed = frozenset(map(register_key, self.context.relevance.followed))
        marks, hints = (
            {register_key(2 * each + 1) for each in shadow.suspects},
            infer_invariants(self.context),
        )
        for site, hint in hints.items():
            clear = (negation(now(context.formulas, key)) for key in sorted(marks & hint.changing))
            hints[site] = replace(hint, invariants=(*hint.invariants, *clear))
        self.view = View(followed, surviving(self.context, hints, followed, lambda _: {}, lean=False))

    def goals(self) -> Iterator[Goal]:
        result, pairs = self.context.describe(self.view), self.context.pairs
        yield from (claim_goal(claim, pairs) for claim in result.claims)
        for step in result.steps:
            if isinstance(step.statement, s.Assert):
                failing, *facts = step.later.facts[::-1] or (None,)
                supposed = (failing,) if failing else ()
                yield Goal(Purpose.DISCARDED, supposed, tuple(facts), pairs.one_thread, (step,))

    def tainted_offers(self) -> Iterator[tuple[int, Term]]:
        """Each shuffle that may be offered a marked value, and by which threads, if that is plain."""
        formulas = self.context.formulas
        for step in self.context.describe(self.view).steps:
            if isinstance(step.statement, s.Assert) and step.statement.site in self.shadow.offers:
                taint = term_of(step.earlier, formulas.of(step.statement.value))
                if taint and not formulas.variables(taint):
                    yield self.shadow.offers[step.statement.site], taint


class Claims:
    """In a claim, a variable stands for the offset read or the rank shuffled from."""

    def __init__(self, context: ProofContext, planner: SupplyPlanner) -> None:
        self._context, self._planner, self._formulas = context, planner, context.formulas
        self._value = self._formulas.variable(1)
        self._shuffles = {stmt.site: stmt for stmt in context.relevance.meetings if is_shuffle(stmt)}
        sizes, extents = context.pairs.axes(Geometry.BLOCK_DIM), planner.writers.extents
        indices = context.pairs.axes(Geometry.THREAD_IDX)
        fixed = {
            size: self._formulas.make(extents[at])
            for at, size in zip(indices, sizes, strict=True)
            if at in extents
        }
        self._threads = prod(extents.values()) if len(extents) == len(sizes) else None
        x, y, z = (fixed.get(size, size) for size in sizes)
        if y.head == z.head == 1:
            coordinates = self._value, self._formulas.false, self._formulas.false
        else:
            coordinates = self._value % x, self._value // x % y, self._value // (x * y)
        self._at_source = {**fixed, **dict(zip(indices, coordinates, strict=True))}

    def guess(self, failed: Collection[int], hopeless: Collection[int]) -> ShadowProof:
        """Nothing is claimed at the `hopeless` sites."""
        claims = {site: self._supplied(site) for site in failed} | dict.fromkeys(
            hopeless, self._formulas.false
        )
        settled = set(hopeless)
        while True:
            proof = ShadowProof(self._context, claims)
            offers = (
                (site, self._of_source(taint))
                for site, taint in proof.tainted_offers()
                if site not in settled
            )
            site, taint = next((each for each in offers if each[1].head != 0), (None, None))
            if site is None or taint is None:
                return proof
            claims[site] = self._tabulated(claims.get(site, self._formulas.true) & negation(taint))
            settled.add(site)

    def _supplied(self, site: int) -> Term:
        if shuffle := self._shuffles.get(site):
            takes_part = self._planner.writers.guards[id(shuffle)]
            mask = self._formulas.of(shuffle.mask) if shuffle.mask else self._formulas.false
            if not self._formulas.variables(mask):
                takes_part &= has_lane(mask, self._context.pairs.lane)
            return self._tabulated(
                (self._value < substituted(block_volume(self._context), self._at_source))
                & self._of_source(takes_part)
            )
        reads = (read for read in self._planner.reads if read.stmt.site == site)
        stores = (store for read in reads for store in self._planner.stores_for(read, Counted.EARLIER))
        written = dict.fromkeys(
            each.condition for each in map(self._planner.writers.candidate, stores) if each
        )
        return substituted(
            reduce(Term.__or__, written, self._formulas.false), {self._formulas.make(WATCHED): self._value}
        )

    def _of_source(self, of_thread: Term) -> Term:
        return self._tabulated(substituted(of_thread, self._at_source))

    def _tabulated(self, claim: Term) -> Term:
        """As ranges of ranks or lanes, if the block is fixed and nothing else has a say."""
        if self._threads is None or claim.unknowns - {self._value}:
            return claim
        expression = self._formulas.expression(claim)
        table = [evaluate(expression, lambda _: rank) != 0 for rank in range(self._threads)]  # noqa: B023 (used at once)
        value, parts = self._value, [self._value < self._threads]
        if self._threads > WARP_SIZE and table == table[:WARP_SIZE] * (self._threads // WARP_SIZE):
            value, table = value % WARP_SIZE, table[:WARP_SIZE]
        runs = [
            [at for at, _ in run] for holds, run in groupby(enumerate(table), lambda each: each[1]) if holds
        ]
        ranges = [(self._formulas.make(run[0]) <= value) & (value <= run[-1]) for run in runs]
        if len(ranges) > _MOST_RANGES:
            return claim
        return (
            self._formulas.conjunction([*parts, reduce(Term.__or__, ranges)])
            if ranges
            else self._formulas.false
        )
