"""Takes the hops of a planned route in every case that can arise, until each case is refuted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, takewhile

from cuq_lsp.coq.data import Node, nat, node
from cuq_lsp.kernel.expr import Op
from cuq_lsp.prove.arith.decide import Arithmetic
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.certificate import move_data
from cuq_lsp.prove.asynchronous.connectives import deny
from cuq_lsp.prove.asynchronous.hops import Hops, Option
from cuq_lsp.prove.asynchronous.routes import Hop, Obligation, Slot
from cuq_lsp.prove.asynchronous.slicing import RouteSlicer
from cuq_lsp.prove.phases.certificate import terms_data
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation, unknowns_in
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.refutation import Narrowing, by_arithmetic

_Terms = tuple[Term, ...]


@dataclass(frozen=True)
class _Case:
    known: _Terms  # as Coq lists them
    frame: _Terms  # those of them that say what is asked and where the route has led
    filled: tuple[Slot, ...]
    carried: Mapping[int, Slot]  # by number, the slots that a hop may leave
    extents: _Terms = ()  # of the first two events

    def knowing(self, known: _Terms, frame: _Terms) -> "_Case":
        return replace(self, known=known + self.known, frame=frame + self.frame)


class RouteSearch:
    def __init__(
        self,
        context: ProofContext,
        hops: Hops,
        slicer: RouteSlicer,
        extents: Mapping[Description, tuple[Term, Term]],
        plan: Callable[[Obligation], Sequence[Hop]],
        minor_counts: set[Term],
    ) -> None:
        """The `minor_counts` of the first two events are seldom needed to tell which came first."""
        self._context, self._hops, self._slicer, self._plan = context, hops, slicer, plan
        self._extents, self._minor_counts = extents, minor_counts
        self._arithmetic = Arithmetic(context.budget)
        self._cores: list[tuple[frozenset[Term], _Terms, Node]] = []
        self._open: set[tuple[_Terms, bool]] = set()
        self._move_data = cache(lambda move: move_data(context, move))

    def meet(self, obligation: Obligation) -> Node | None:
        origins = self._hops.origins(obligation)
        offsets = self._hops.terms((*obligation.overlap, *obligation.particular))
        frame = tuple(each for each in self._hops.terms(obligation.supposed) if each not in offsets)
        start = _Case(self._hops.opening_facts(obligation), frame, origins, dict(enumerate(origins)))
        within = partial(self._within, obligation, origins if obligation.overlap else ())
        return self._numbered(origins[0], partial(self._numbered, origins[1], within), start)

    def _numbered(self, slot: Slot, rest: Callable[[_Case], Node | None], case: _Case) -> Node | None:
        if numbering := self._slicer.numbering(slot.at):
            claim, facts = numbering
            denied = (negation(claim), *case.known)
            if why := _refuted(self._by_some(denied, lambda: {denied[0], *facts}, widens=True)):
                return self._divided(claim, rest(case.knowing((claim,), ())), why)
        return rest(case)

    def _within(self, obligation: Obligation, accesses: Sequence[Slot], case: _Case) -> Node | None:
        """First shows that these accesses keep to their extents."""
        if not accesses:
            apart = _refuted(self._coarsely(obligation, case))
            return apart or self._onward(obligation, list(enumerate(self._plan(obligation), 2)), case)
        slot, *rest = accesses
        if extent := self._extents.get(slot.step):
            low, high = map(slot.at.localised, extent)
            inside = (low <= slot.at.offset) & (slot.at.offset <= high)
            if why := self._shown(inside, case, (), [slot], ()):
                bounded = replace(case.knowing((inside,), ()), extents=(*case.extents, inside))
                return self._divided(inside, self._within(obligation, rest, bounded), why)
        return self._within(obligation, rest, case)

    def _onward(self, obligation: Obligation, hops: Sequence[tuple[int, Hop]], case: _Case) -> Node | None:
        self._context.budget.check()
        if not hops:
            return _refuted(self._coarsely(obligation, case) or self._exactly(obligation, case))
        (fills, hop), *rest = hops
        left = case.carried.get(hop.leaves)
        taken = left and self._hops.take(left, hop.move, fills, obligation.causal, obligation.spanned)
        if not left or not taken:
            return self._onward(obligation, rest, case)
        (goes, stays), options = self._hops.terms((taken[0], deny(taken[0]))), taken[1]

        def onward(may_be_over: bool, branch: _Case) -> Node | None:
            return (may_be_over and _refuted(self._quickly(branch))) or self._onward(obligation, rest, branch)

        def found(option: Option) -> Node | None:
            slot = option.slot
            filled = replace(case.knowing((*option.facts, goes), option.thread), filled=(*case.filled, slot))
            if option.is_carried:
                missed = self._hops.terms([deny(obligation.aim(slot))])
                filled = replace(
                    filled.knowing(missed, missed if hop.is_end else ()),
                    carried={**case.carried, fills: slot},
                )
            return self._numbered(slot, partial(counted, option), filled)

        def counted(option: Option, filled: _Case) -> Node | None:
            slot, then = option.slot, partial(onward, hop.is_end or len(options) > 1)
            if hop.shortcut:
                count = slot.at.counted(slot.stream).eq(left.at.about(hop.shortcut))
                if why := self._shown(
                    count, filled, (option.count_, goes), (left, slot), [count.operands[0]]
                ):
                    return self._divided(count, then(filled.knowing((count,), (count,))), why)
            return then(filled.knowing((), (option.count_, goes)))

        routes = list(
            takewhile(bool, chain([onward(True, case.knowing((stays,), (stays,)))], map(found, options)))
        )
        if len(routes) <= len(options):
            return None
        otherwise, *each = filter(None, routes)
        return node(
            "Async.Routes.Hop", nat(hop.leaves), nat(fills), self._move_data(hop.move), otherwise, tuple(each)
        )

    def _shown(
        self, claim: Term, case: _Case, given: _Terms, about: Sequence[Slot], vague: Sequence[Term]
    ) -> Node | None:
        denied = replace(case, known=(negation(claim), *case.known), frame=given, filled=tuple(about))
        return _refuted(self._quickly(denied, (negation(claim),), vague, widens=True))

    def _divided(self, claim: Term, rest: Node | None, why: Node) -> Node | None:
        return rest and node("Async.Routes.Divided", *terms_data(self._context, [claim]), rest, why)

    def _coarsely(self, obligation: Obligation, case: _Case) -> Node | None:
        bounded = [
            slot.at.offset
            for slot in case.filled
            if any(slot.at.offset in each.unknowns for each in case.extents)
        ]
        return self._quickly(case, (*self._hops.terms(obligation.overlap), *case.extents), bounded)

    def _quickly(
        self, case: _Case, more: _Terms = (), vague: Sequence[Term] = (), widens: bool = False
    ) -> Node | None:
        if self._context.formulas.false in case.frame + more:
            return node("Refutation.Evident")
        return self._by_some(
            case.known, lambda: self._slicer.lean(case.frame + more, case.filled, vague, not widens), widens
        )

    def _by_some(self, facts: _Terms, wanted: Callable[[], set[Term]], widens: bool) -> Node | None:
        """Most cases recur, in other branches and for other accesses, so each refutation is kept."""
        known = set(facts)
        for needs, core, refutation in reversed(self._cores):
            if needs <= known and (narrowing := Narrowing.of(facts, needs)).kept == core:
                return narrowing.then(refutation)
        lean = Narrowing.of(facts, wanted()).kept
        if (lean, widens) in self._open or not (
            found := self._arithmetic.core(self._context.formulas.expressions(lean), widens)
        ):
            self._open.add((lean, widens))
            return None
        core, refutation = tuple(lean[at] for at in found.positions), by_arithmetic(found.evidence)
        self._cores.append((frozenset(core), core, refutation))
        return Narrowing.of(facts, core).then(refutation)

    def _exactly(self, obligation: Obligation, case: _Case) -> Node | None:
        more, solver = self._hops.terms((*obligation.overlap, *obligation.particular)), self._context.solver
        ways = [partial(self._quickly, case, more, widens=True), partial(self._by_tables, case, more)]
        is_swizzled = any(
            part.head is Op.XOR
            for each in self._slicer.lean(more[:1], case.filled[:2], ())
            for part in each.subterms()
        )
        ways = ways[::-1] if is_swizzled else ways
        if idle := self._minor_counts - unknowns_in(case.frame):
            ways.insert(is_swizzled, partial(self._quickly, case, more, list(idle)))
        found = next(filter(None, (way() for way in ways)), None)
        return found or solver.attempt(case.known, case.known)

    def _by_tables(self, case: _Case, more: _Terms) -> Node | None:
        first, second = case.filled[:2]
        compared = self._context.solver.tabulated(
            (first.step, second.step), first.at.localised, second.at.localised
        )
        rest = compared and self._quickly(case.knowing((compared.law,), (compared.law,)), more, widens=True)
        return node("Refutation.Tabulating", *compared.operands, rest) if compared and rest else None


def _refuted(refutation: Node | None) -> Node | None:
    return refutation and node("Async.Routes.Refuted", refutation)
