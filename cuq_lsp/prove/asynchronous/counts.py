"""Loop invariants that tie the counts of streams, and a ring's stage and phase, to the trips."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.walk import rewrite, statements
from cuq_lsp.prove.arith import polynomial
from cuq_lsp.prove.arith.formula import Algebra
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo
from cuq_lsp.prove.asynchronous.relations import Guesses, Relations
from cuq_lsp.prove.asynchronous.samples import Samples
from cuq_lsp.prove.asynchronous.skeleton import synchronises
from cuq_lsp.prove.asynchronous.streams import Streams, count_key
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import Formulas, Renaming, negation
from cuq_lsp.prove.phases.generator import Description, Generator, LoopHint, before, now, trips
from cuq_lsp.prove.phases.invariants import surviving
from cuq_lsp.prove.phases.symbolic_state import Key, SymbolicState, ghost_key
from cuq_lsp.prove.phases.trip import Trip


def closed_forms(formulas: Formulas, hint: LoopHint) -> dict[Key, Term]:
    """What the invariants say each key is, in terms of the trips and of values before the loop."""
    changing = {now(formulas, key): key for key in hint.changing}
    equations = (each.operands for each in hint.invariants if each.head is Op.EQ)
    return {changing[a]: b for a, b in equations if a in changing and changing.keys().isdisjoint(b.unknowns)}


def changing_in(formulas: Formulas, streams: Streams, loop: s.Loop, hint: LoopHint) -> LoopHint:
    """With the ghosts that the loop changes."""
    ghosts = (ghost for stmt in statements(loop.body) for ghost in streams.update(formulas, stmt))
    return replace(hint, changing=hint.changing.union(map(ghost_key, ghosts)))


def counting_hints(
    context: ProofContext,
    streams: Streams,
    samples: Samples,
    hints: Mapping[int, LoopHint],
    keys: frozenset[Key],
) -> dict[int, LoopHint]:
    """Adds to the hints of the registers. What the program's text does not give is fitted to the samples."""
    update = partial(streams.update, context.formulas)
    loops = [loop for loop in context.relevance.loops if any(map(synchronises, statements(loop.body)))]
    found = {
        loop.site: changing_in(context.formulas, streams, loop, hints[loop.site])
        for loop in context.relevance.loops
    }
    trip_of = {loop.site: _CountedTrip(context, hints, keys, loop) for loop in loops}
    for site, trip in trip_of.items():
        counted = [stream for stream in streams.sites if count_key(stream) in found[site].changing]
        invariants = dict.fromkeys((*found[site].invariants, *trip.guesses(streams, counted)))
        found[site] = replace(found[site], invariants=tuple(invariants))
    found = surviving(context, found, keys, update)
    relations = Relations(context, streams, samples)
    fitted = {
        site: _fitted(context.formulas, relations, site, found[site], trip.test)
        for site, trip in reversed(trip_of.items())
    }
    return _settled(
        context.formulas, found, fitted, lambda its, lean: surviving(context, its, keys, update, lean)
    )


def _fitted(
    formulas: Formulas, relations: Relations, loop: int, hint: LoopHint, test: Term | None
) -> dict[Key, Guesses]:
    """For the keys without a closed form, and for those whose form is hard to reason with."""
    forms = closed_forms(formulas, hint)
    products = {key for key, form in forms.items() if key % 2 and has_product(form)}
    with_cases = {
        key
        for key, form in forms.items()
        if (any(part.head is Op.MIN for part in form.subterms()) if key % 2 else form.head is SELECT)
    }

    def useful(key: Key, guesses: Guesses) -> Guesses:
        if key not in forms:
            return guesses
        plain = [its for its in guesses if not (key % 2 and any(t.head is Op.DIV for t in its[0].subterms()))]
        heads = (Op.EQ, Op.EITHER) if key in products else (Op.EQ,)
        return [its for its in plain if its[0].head in heads]

    solved = forms.keys() - products - with_cases
    return {key: useful(key, its) for key, its in relations.of(loop, hint, solved, test).items()}


def has_product(term: Term) -> bool:
    return any(
        part.head is Op.MUL and all(each.unknowns for each in part.operands) for part in term.subterms()
    )


def _settled(
    formulas: Formulas,
    hints: dict[int, LoopHint],
    fitted: Mapping[int, Mapping[Key, Guesses]],
    survivors: Callable[[dict[int, LoopHint], bool], dict[int, LoopHint]],
) -> dict[int, LoopHint]:
    """With the first of each set of guesses that holds. An equation replaces what was known of its key."""
    sets = [(site, key, each) for site, its in fitted.items() for key in its for each in its[key]]

    def given(chosen: Sequence[Sequence[Term]], bounded: Container[tuple[int, Key]]) -> dict[int, LoopHint]:
        whole = dict(hints)
        for (site, key, guesses), more in zip(sets, chosen, strict=True):
            replaces = guesses[0].head is Op.EQ and (site, key) not in bounded
            value, known = now(formulas, key), whole[site].invariants
            kept = (each for each in known if not replaces or value not in each.unknowns)
            whole[site] = replace(whole[site], invariants=(*kept, *more))
        return whole

    found = survivors(given([each[:1] for *_, each in sets], ()), True) if sets else hints
    failed = {(site, key) for site, key, each in sets if each[0] not in found[site].invariants}
    if not failed:
        return found
    found = survivors(
        given([each if (site, key) in failed else each[:1] for site, key, each in sets], failed), False
    )
    fewest = given([[t for t in each if t in found[site].invariants][:1] for site, _, each in sets], failed)
    return fewest if fewest == found or survivors(fewest, False) == fewest else found


class _CountedTrip(Trip):
    """One trip of a loop, with its conditions in terms of the number of trips before it."""

    def __init__(
        self, context: ProofContext, hints: Mapping[int, LoopHint], keys: frozenset[Key], loop: s.Loop
    ) -> None:
        # Without assumptions, the facts are the branches taken.
        formulas, body = (
            context.formulas,
            rewrite(loop.body, lambda stmt: () if isinstance(stmt, s.Assume) else (stmt,)),
        )
        super().__init__(body, Generator(formulas, context.budget, hints), keys)
        self._trips, self._algebra = trips(formulas), Algebra(formulas)
        forms = {now(formulas, key): form for key, form in closed_forms(formulas, hints[loop.site]).items()}
        self._by_trips = Renaming(lambda unknown: forms.get(unknown, unknown))

    @property
    def test(self) -> Term | None:
        """The first that a trip must pass."""
        return next(iter(self._conditions(self.back)), None) if self.back else None

    def guesses(self, streams: Streams, counted: Sequence[int]) -> Iterator[Term]:
        if self.back is None:
            return
        going_on = self._conditions(self.back)
        yield from (
            self._trips.eq(0) | _at(each, self._trips, self._trips - 1)
            for each in going_on
            if not self.varies(each)
        )
        for stream in counted:
            steps = [step for step in self.steps if streams.selects(stream, step.statement)]
            guards = [
                [each for each in self._conditions(step.later) if each not in going_on] for step in steps
            ]
            repeats = [self._repeats(step) for step in steps]
            if all(repeats) and all(not self.varies(each) for guard in guards for each in guard):
                yield self._summed(count_key(stream), guards, [each for each in repeats if each])

    def _summed(self, key: Key, guards: Sequence[Sequence[Term]], repeats: Sequence[Term]) -> Term:
        """With a condition that cannot be solved for the trips, it is for as long as that holds."""
        formulas, zero, sums = self.formulas, self.formulas.false, dict[tuple[Term, ...], Term]()
        varying = [each for guard in guards for each in guard if self._trips in each.unknowns]
        unsolved = [each for each in varying if self._times([each], self._trips, self._trips) is None]
        for guard, inner in zip(guards, repeats, strict=True):
            solved = [each for each in guard if each in varying and each not in unsolved]
            times = self._times(solved, self._trips, self._trips) or self._trips
            times = times if inner.head == 1 else times * inner
            fixed = tuple(each for each in guard if each not in varying)
            sums[fixed] = sums.get(fixed, zero) + times
        total = before(formulas, key)
        for fixed, times in sums.items():
            # The shares of a branch's arms cancel.
            plain = self._algebra.term(self._algebra.polynomial(times))
            total = total + (formulas.select(formulas.conjunction(fixed), plain, zero) if fixed else plain)
        if not unsolved:
            return now(formulas, key).eq(total)
        held = formulas.conjunction([_at(each, self._trips, self._trips - 1) for each in unsolved])
        return now(formulas, key).eq(total) | (self._trips.ne(0) & negation(held))

    def _repeats(self, step: Description) -> Term | None:
        """How often the inner loops around it come to it, if that is the same in each trip."""
        facts, repeats = [part for fact in step.later.facts for part in fact.conjuncts()], self.formulas.true
        equations = (fact.operands for fact in facts if _defines(fact))
        names = {name: term for name, term in equations if not self.is_about_start(name)}
        plain = Renaming(lambda unknown: self._by_trips(names.get(unknown, unknown)))
        comparisons = [plain(fact) for fact in facts if _margins(fact) and not _defines(fact)]
        for _, counter in self.loops.get(step, ()):
            own = [
                each
                for each in comparisons
                if {u for u in each.unknowns if not self.is_about_start(u)} == {counter}
            ]
            times = self._times([each for each in own if each.operands[0].head != 0], counter, None)
            if not times or self._trips in times.unknowns or self.varies(times):
                return None
            repeats = times if repeats.head == 1 else repeats * times
        return repeats

    def _conditions(self, state: SymbolicState) -> list[Term]:
        facts = (self._by_trips(part) for fact in state.facts for part in fact.conjuncts())
        return [each for each in facts if each.head is not SELECT and self.is_about_start(each)]

    def _times(self, conditions: Sequence[Term], counter: Term, end: Term | None) -> Term | None:
        """For how many values of the counter, from 0 and below the end, they all hold."""
        zero = self.formulas.false
        low, high, periodic = zero, end, []
        for at, condition in enumerate(map(_plainly, conditions)):
            if condition.head is Op.NE:
                equation = condition.table.make(Op.EQ, *condition.operands)
                others = [*conditions[:at], *conditions[at + 1 :]]
                every, equal = (
                    self._times(others, counter, end),
                    self._times([*others, equation], counter, end),
                )
                return every and equal and every - equal
            if condition.head is Op.EQ and condition.operands[0].head is Op.MOD:
                periodic.append(condition)
                continue
            margins = [self._solved(counter, each) for each in _margins(condition)]
            if not margins or None in margins:
                return None
            for slope, rest in filter(None, margins):
                if slope > 0:
                    low = low.apply(Op.MAX, zero - _divided(rest, slope))
                else:
                    beyond = _divided(rest, -slope) + 1
                    high = high.apply(Op.MIN, beyond) if high else beyond
        if high is None:
            return None
        high = high if high is end and low is zero else low.apply(Op.MAX, high)
        if periodic:
            return self._every(periodic[0], counter, low, high) if len(periodic) == 1 else None
        times = high if low is zero else high - low
        return (
            times
            if times.unknowns
            else self.formulas.make(evaluate(self.formulas.expression(times), lambda _: 0))
        )

    def _every(self, condition: Term, counter: Term, low: Term, high: Term) -> Term | None:
        """How many values from `low` up to `high` give a remainder that a condition asks for."""
        (dividend, period), remainder = condition.operands[0].operands, condition.operands[1]
        solved = self._solved(counter, dividend)
        if not solved or solved[0] != 1 or not isinstance(period.head, int):
            return None
        ahead = solved[1] - remainder + (period.head - 1)
        return (high + ahead) // period - (low + ahead) // period

    def _solved(self, counter: Term, margin: Term) -> tuple[int, Term] | None:
        """As `slope * counter + rest`."""
        whole = self._algebra.polynomial(_unwrapped(margin))
        rest = self._algebra.polynomial(_at(_unwrapped(margin), counter, self.formulas.false))
        match polynomial.subtract(whole, rest):
            case [((number,), slope)] if number == counter.number:
                return slope, self._algebra.term(rest)
        return None


def _defines(fact: Term) -> bool:
    return fact.head is Op.EQ and fact.operands[0].is_unknown


def _at(term: Term, counter: Term, value: Term) -> Term:
    return Renaming(lambda unknown: value if unknown is counter else unknown)(term)


def _margins(condition: Term) -> list[Term]:
    """Terms that are all at least 0 just if the comparison holds."""
    match condition.head, condition.operands:
        case Op.EQ, (inner, zero) if zero.head == 0 and inner.head in (Op.LT, Op.LE):
            return [zero - _margins(inner)[0] - 1]
        case Op.EQ, (left, right):
            return [right - left, left - right]
        case Op.LT | Op.LE, (left, right):
            return [right - left - int(condition.head is Op.LT)]
    return []


def _plainly(condition: Term) -> Term:
    """Without the denial of an equation or of an inequation."""
    match condition.head, condition.operands:
        case Op.EQ, (inner, zero) if zero.head == 0 and inner.head in (Op.EQ, Op.NE):
            return inner.table.make(Op.NE if inner.head is Op.EQ else Op.EQ, *inner.operands)
    return condition


def _divided(term: Term, divisor: int) -> Term:
    return term if divisor == 1 else term // divisor


def _unwrapped(term: Term) -> Term:
    if isinstance(term.head, WrapTo):
        return _unwrapped(term.operands[0])
    return term.table.make(term.head, *map(_unwrapped, term.operands))
