"""Guesses at a loop's invariants, from what one trip does to its registers."""

from collections.abc import Iterable, Iterator

from cuq_lsp.kernel.expr import Binary, Const, Op
from cuq_lsp.kernel.stmt import Assert, Loop, MemoryStmt
from cuq_lsp.kernel.walk import expressions, statements, subexpressions
from cuq_lsp.prove.arith.lemmas import ones
from cuq_lsp.prove.arith.terms import SELECT, Term, WrapTo
from cuq_lsp.prove.phases.formulas import Renaming
from cuq_lsp.prove.phases.generator import Generator, before, trips
from cuq_lsp.prove.phases.refutation import SelectFolder
from cuq_lsp.prove.phases.symbolic_state import Key
from cuq_lsp.prove.phases.trip import COMPARISONS, Trip

Guard = tuple[Term, bool]  # the condition of a branch, and the way that it is taken

_SHRINKING, _GROWING = (Op.DIV, Op.SHR), (Op.MUL, Op.SHL)


def candidates(
    loop: Loop, generator: Generator, followed: frozenset[Key], carried: Iterable[Key], counted: bool
) -> tuple[Term, ...]:
    """About the `carried` registers, which one trip leaves to the next. `counted` bounds the trips."""
    trip = _Guesses(loop, generator, followed, counted)
    if trip.back is None:
        return ()
    guesses = [guess for key in sorted(carried) for guess in trip.guesses(key)]
    if _needs_powers(loop):
        guesses += (guess for key in sorted(carried) for guess in trip.powers_of_two(key))
    return tuple(dict.fromkeys(guesses))


def passed_by(
    key: Key, loop: Loop, generator: Generator, followed: frozenset[Key], guards: Iterable[Guard]
) -> list[Term]:
    """The tests that a value which a trip loads has passed by its end, in a thread that meets the guards."""
    trip = _Guesses(loop, generator, followed, counted=False)
    return list(trip.passed_by(key, guards)) if trip.back else []


def _needs_powers(loop: Loop) -> bool:
    """A mask may rely on a power of two. Partners by xor do not, and counted bits only slow their proof."""
    parts = (part for stmt in statements(loop.body) for e in expressions(stmt) for part in subexpressions(e))
    used = {part.op for part in parts if isinstance(part, Binary) and not isinstance(part.right, Const)}
    return Op.AND in used and Op.XOR not in used


class _Guesses(Trip):
    def __init__(self, loop: Loop, generator: Generator, followed: frozenset[Key], counted: bool) -> None:
        super().__init__(loop.body, generator, followed)
        self._trips = trips(self.formulas)
        # What comes before the loop's test has only an invariant to bound it.
        self._needs_bound = counted or any(
            isinstance(step.statement, MemoryStmt | Assert) and len(step.later.facts) <= 1
            for step in self.steps[:1]
        )

    def passed_by(self, key: Key, guards: Iterable[Guard]) -> Iterator[Term]:
        loaded, facts = self.end[key], self.facts
        for guard in guards:
            taking = SelectFolder(self.formulas, *guard)
            loaded, facts = taking(loaded), [part for fact in facts for part in taking(fact).conjuncts()]
        steps = {
            value: self.step(value, self.end[each])
            for each, value in self.start.items()
            if value in self.changing
        }
        earlier = {value: value - step for value, step in steps.items() if step} | {loaded: self.start[key]}
        for fact in (each for each in facts if loaded in each.unknowns):
            if all(unknown in earlier or self.is_fixed(unknown) for unknown in fact.unknowns):
                yield Renaming(lambda unknown: earlier.get(unknown, unknown))(fact)

    def guesses(self, key: Key) -> Iterator[Term]:
        value, update, first = self.start[key], self.end[key], before(self.formulas, key)
        if step := self.step(value, update):
            yield value.eq(first + self._trips * step)
            yield from self._stops_at_bound(value)
            if self._needs_bound:
                yield from self._passed_before(value, step)
        elif isinstance(update.head, WrapTo) and (step := self.step(value, update.operands[0])):
            yield from self._wrapping(value, first + self._trips * step)
        elif self.is_fixed(update):
            yield value.eq(self.formulas.select(self._trips.eq(0), first, update))
        elif self.is_about_start(update) and (step := self.step(value, self._after_first_trip(update))):
            later = self.at_entry(update) + (self._trips - 1) * step
            yield value.eq(self.formulas.select(self._trips.eq(0), first, later))
        elif cycle := self._rotation(value):
            yield value.eq(self._in_turn(cycle))
        elif update.head in _SHRINKING and update.operands[0] is value:
            yield from (self.formulas.false <= value, value <= first)
        elif update.head in _GROWING and value in update.operands:
            yield first <= value
            if not self.steps and update is value * 2:
                yield from self._least_power(value, first)
        else:
            yield from self._irregular(value, first, update)

    def powers_of_two(self, key: Key) -> Iterator[Term]:
        value, update = self.start[key], self.end[key]
        scaled = update.operands[0] if isinstance(update.head, WrapTo) else update
        if scaled.head in (*_SHRINKING, *_GROWING) and value in scaled.operands:
            yield value.eq(0) | ones(value).eq(1)

    def _after_first_trip(self, term: Term) -> Term:
        """`skip` and `step_by` keep registers that only the first trip changes."""
        settled = {self.start[key]: end for key, end in self.end.items() if self.is_fixed(end)}
        folded = SelectFolder(self.formulas, self.formulas.true, True)
        return folded(Renaming(lambda unknown: settled.get(unknown, unknown))(term))

    def _rotation(self, value: Term) -> list[Term]:
        """The registers whose first values this one takes in turn, as when buffers are swapped."""
        successor = {start: self.end[key] for key, start in self.start.items()}
        cycle = [value]
        while (following := successor[cycle[-1]]) in successor and following not in cycle:
            cycle.append(following)
        return cycle if following is value else []

    def _in_turn(self, cycle: list[Term]) -> Term:
        chosen = self.at_entry(cycle[-1])
        for turn, term in enumerate(cycle[:-1]):
            chosen = self.formulas.select((self._trips % len(cycle)).eq(turn), self.at_entry(term), chosen)
        return chosen

    def _wrapping(self, value: Term, exact: Term) -> Iterator[Term]:
        """Iterators let a counter wrap, but only on their way out."""
        yield value.eq(exact)
        if going_on := next(filter(self.is_about_start, self.facts), None):
            yield going_on.eq(0) | value.eq(exact)

    def _least_power(self, value: Term, first: Term) -> Iterator[Term]:
        """Pins down where a doubling stops, which shows that all threads get the same result."""
        yield value.eq(first.apply(Op.SHL, self._trips))
        halved = Renaming(lambda unknown: value // 2 if unknown is value else unknown)
        if going_on := next(filter(self.is_about_start, self.facts), None):
            yield self._trips.eq(0) | halved(going_on)

    def _irregular(self, value: Term, first: Term, update: Term) -> Iterator[Term]:
        zero = self.formulas.false
        yield from (first <= value, value <= first, zero <= value, zero < value)
        if self.is_about_start(update):
            yield value.eq(self._in_turn([value, update]))
        if update.head is SELECT:
            yield value <= first + self._trips
            for chosen in _choices(update):
                yield from (value.eq(first) | fact for fact in self._once_was(value, chosen))
        yield from self._bounds(value, [*self.facts, update])
        yield from self._limits(value, update)

    def _limits(self, value: Term, update: Term) -> Iterator[Term]:
        """An index that goes round a table stays below what it is masked or divided by, or reset at."""
        if update.head in (Op.AND, Op.MOD):
            limits = update.operands
        else:
            is_reset = update.head is SELECT and any(map(self.is_fixed, update.operands[1:]))
            limits = update.operands[0].operands if is_reset else ()
        for limit in filter(self.is_fixed, limits):
            yield from (value < limit, value <= limit)

    def _once_was(self, value: Term, counter: Term) -> Iterator[Term]:
        """What holds of a value that a counter had in an earlier trip, as the place of a maximum does."""
        moving = self.changing & counter.unknowns
        keys = [key for key, start in self.start.items() if start in moving]
        if len(keys) != 1 or value in moving or not self.is_about_start(counter):
            return
        moved = value - self.at_entry(counter)
        if step := self.step(self.start[keys[0]], self.end[keys[0]]):
            yield from (self.formulas.false <= moved, value < counter)
            if step.head != 1:
                yield (moved % step).eq(0)
        for fact in self.facts:
            bounds = fact.head in (Op.LT, Op.LE) and self.changing & fact.unknowns == moving
            if bounds and self.is_about_start(fact):
                low, high = map(self.at_entry, fact.operands)
                yield self.formulas.make(fact.head, low + moved, high)

    def _passed_before(self, value: Term, step: Term) -> Iterator[Term]:
        """The tests that the trip before this one passed."""
        earlier = Renaming(lambda unknown: value - step if unknown is value else unknown)
        for fact in self.facts:
            if self.is_about_start(fact) and self.changing & fact.unknowns == {value}:
                yield self._trips.eq(0) | earlier(fact)

    def _stops_at_bound(self, value: Term) -> Iterator[Term]:
        """A loop that runs until two values are equal says nothing else about their order."""
        return self._bounds(value, (fact for fact in self.facts if _is_inequality(fact)))

    def _bounds(self, value: Term, within: Iterable[Term]) -> Iterator[Term]:
        """Either order of the sides of each comparison, if they start in that order."""
        for part in dict.fromkeys(part for term in within for part in term.subterms()):
            if part.head in COMPARISONS and value in part.operands and self.is_about_start(part):
                left, right = part.operands
                for ordered in (left <= right, right <= left):
                    yield self.at_entry(ordered).eq(0) | ordered


def _choices(term: Term) -> list[Term]:
    return [each for arm in term.operands[1:] for each in _choices(arm)] if term.head is SELECT else [term]


def _is_inequality(fact: Term) -> bool:
    return fact.head is Op.NE or (
        fact.head is Op.EQ and fact.operands[0].head is Op.EQ and fact.operands[1].head == 0
    )
