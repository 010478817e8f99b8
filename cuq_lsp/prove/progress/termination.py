"""Finds loop invariants which show that each loop ends, or goes on only while its polls fail."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, product

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.walk import assigned, loop_exits, statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation, substitute
from cuq_lsp.prove.phases.generator import Generator, LoopHint, SymbolicResult, before, now, trips
from cuq_lsp.prove.phases.invariants import infer_invariants, surviving
from cuq_lsp.prove.phases.symbolic_state import Key, ghost_key, register_key
from cuq_lsp.prove.phases.trip import COMPARISONS
from cuq_lsp.prove.progress import polls
from cuq_lsp.prove.progress.polls import EFFECTS, FAILURES, Poll, Polling, Read
from cuq_lsp.prove.progress.trips import ProgressTrip, Variant
from cuq_lsp.prove.protocols.history import (
    CLOCK,
    History,
    last_offset,
    last_value,
    mark_of,
    may_coincide,
    stamp,
    visits,
)

_MOST_POLLINGS = 8
_Guesses = Mapping[int, Iterable[Term]]  # by the loop's site
_Argument = tuple[Term, ...]  # invariants that together settle a loop


@dataclass(frozen=True)
class Termination:
    followed: frozenset[Key]
    hints: Mapping[int, LoopHint]
    polling: Polling

    def describe(self, context: ProofContext) -> SymbolicResult:
        update = partial(self.polling.update, context.formulas)
        generator = Generator(context.formulas, context.budget, self.hints, update)
        return generator.describe(context.kernel.body, self.followed)


def watched_values(kernel: Kernel) -> dict[int, Expr]:
    """By site: the tests that end loops, the masks, and where loops poll and what they write there."""
    everything = list(statements(kernel.body))
    watched = {stmt.site: stmt.mask for stmt in everything if isinstance(stmt, s.Meet) and stmt.mask}
    for loop in (stmt for stmt in everything if isinstance(stmt, s.Loop)):
        watched |= {read.site: _operands(read) for read in _strong_reads(loop)}
        watched |= {branch.site: branch.condition for branch, _ in loop_exits(loop)}
    return watched


def infer_termination(context: ProofContext) -> Termination | NoProof:
    return _Inference(context).termination()


def _operands(read: Read) -> Expr:
    """An expression that mentions each."""
    offset = read.access.offset
    return Binary(Op.ADD, offset, read.value) if isinstance(read, s.Update) else offset


def _strong_reads(loop: s.Loop) -> list[Read]:
    return [stmt for stmt in statements(loop.body) if isinstance(stmt, Read) and stmt.access.strong]


class _Inference:
    """Each round adds guesses for the loops that are still open, so a plain loop costs three goals or so."""

    def __init__(self, context: ProofContext) -> None:
        self._context, self._formulas = context, context.formulas
        self._loops = context.relevance.loops
        registers = frozenset(map(register_key, context.relevance.followed))
        self._plain = self._with_keys(Termination(registers, {}, Polling()))
        generator = Generator(context.formulas, context.budget, self._plain.hints)
        self._trips = {id(loop): ProgressTrip(loop, generator, registers) for loop in self._loops}
        self._arguments: dict[int, list[_Argument]] = {loop.site: [] for loop in self._loops}

    def termination(self) -> Termination | NoProof:
        found = self._extended(self._plain, self._variants(self._loops, ProgressTrip.variants))
        if self._open(found):
            found = self._extended(
                found, self._variants(self._open(found), ProgressTrip.variants), self._signs()
            )
        if computing := [loop for loop in self._open(found) if not self._is_polled(loop)]:
            usual = {site: hint.invariants for site, hint in infer_invariants(self._context).items()}
            found = self._extended(
                found, self._variants(computing, ProgressTrip.other_variants), self._signs(), usual
            )
        if any(map(self._is_polled, self._open(found))) and all(map(self._is_polled, self._open(found))):
            found = self._with_polls(found)
        if not (stuck := self._open(found)):
            return found
        loop = min(stuck, key=self._is_polled)
        if self._is_polled(loop):
            return NoProof(
                "could not show that this loop does nothing but wait while its polls fail", loop.site
            )
        return NoProof(
            "could not find a value that each trip round this loop brings nearer to its end", loop.site
        )

    def _is_polled(self, loop: s.Loop) -> bool:
        return any(register_key(read.target) in self._plain.followed for read in _strong_reads(loop))

    def _open(self, found: Termination) -> list[s.Loop]:
        return [
            loop
            for loop in self._loops
            if not any(
                set(each) <= set(found.hints[loop.site].invariants) for each in self._arguments[loop.site]
            )
        ]

    def _extended(self, found: Termination, *guesses: _Guesses) -> Termination:
        """With those of the guesses that are invariants."""
        hints = {
            site: replace(
                hint,
                invariants=tuple(
                    dict.fromkeys(
                        (*hint.invariants, *(each for more in guesses for each in more.get(site, ())))
                    )
                ),
            )
            for site, hint in found.hints.items()
        }
        update = partial(found.polling.update, self._formulas)
        return replace(found, hints=surviving(self._context, hints, found.followed, update, lean=False))

    def _offer(self, loop: s.Loop, arguments: Iterable[_Argument]) -> list[Term]:
        self._arguments[loop.site] += (new := list(arguments))
        return [invariant for argument in new for invariant in argument]

    def _variants(self, loops: Iterable[s.Loop], of: Callable[[ProgressTrip], list[Variant]]) -> _Guesses:
        guesses: dict[int, list[Term]] = {}
        for loop in loops:
            arguments = (variant.invariants() for variant in of(self._trips[id(loop)]))
            guesses.setdefault(loop.site, []).extend(self._offer(loop, arguments))
        return guesses

    def _signs(self) -> _Guesses:
        def guesses(trip: ProgressTrip) -> Iterator[Term]:
            for value in sorted(trip.changing, key=hash):
                first = trip.at_entry(value)
                yield from (self._formulas.false <= value, first <= value, value <= first)

        return {loop.site: list(guesses(self._trips[id(loop)])) for loop in self._loops}

    def _with_keys(self, found: Termination, more_ghosts: Iterable[int] = ()) -> Termination:
        """Follows the ghosts that its polling needs, and tells each loop which keys it changes."""
        followed = found.followed.union(map(ghost_key, (*found.polling.ghosts(self._formulas), *more_ghosts)))
        hints = dict(found.hints)
        for loop in self._loops:
            updates = (
                found.polling.update(self._formulas, stmt)
                for stmt in statements(loop.body)
                if mark_of(stmt) or isinstance(stmt, s.Meet)
            )
            keys = {
                *map(register_key, assigned(loop.body)),
                *(ghost_key(ghost) for each in updates for ghost in each),
            }
            hint = hints.get(loop.site, LoopHint())
            hints[loop.site] = replace(hint, changing=hint.changing | (followed & keys))
        return Termination(followed, hints, found.polling)

    def _with_polls(self, found: Termination) -> Termination:
        """Settles the innermost loops first, each with the first choice of failed polls that works."""
        for loop in reversed(self._open(found)):
            for chosen in islice(self._pollings(found, loop), _MOST_POLLINGS):
                attempt = self._waiting(found, loop, chosen)
                if not any(each is loop for each in self._open(attempt)):
                    found = attempt
                    break
            else:
                break
        return found

    def _pollings(self, found: Termination, loop: s.Loop) -> Iterator[Polling]:
        trip = self._trips[id(loop)]
        reads = [
            stmt
            for stmt in statements(self._context.kernel.body)
            if isinstance(stmt, Read) and register_key(stmt.target) in found.followed
        ]
        whole = self._with_keys(found, (last_value(mark_of(read)) for read in reads)).describe(self._context)
        in_kernel = {id(step.statement): step for step in whole.steps}
        options = [
            polls.candidates(trip, step, in_kernel[id(step.statement)], reads)
            or self._by_rounds(step.statement, loop)
            for step in trip.steps
            if step.statement in reads
            and step.statement in _strong_reads(loop)
            and id(step.statement) in in_kernel
            if step.statement.site not in found.polling.polls
        ]
        swaps = any(
            isinstance(read, s.Update) and isinstance(read.value, Const) for read in _strong_reads(loop)
        )
        for chosen in product(*(_likeliest_first(each) for each in options if each)):
            polled = {**found.polling.polls, **{poll.read.site: poll for poll in chosen}}
            yield Polling(polled, 1 if swaps else found.polling.ceiling)

    def _by_rounds(self, read: s.Stmt | None, loop: s.Loop) -> list[Poll]:
        """For a poll whose goal changes in an outer loop."""
        assert isinstance(read, Read)
        updates = [
            each
            for each in statements(self._context.kernel.body)
            if isinstance(each, s.Update) and may_coincide(each.access, read.access)
            if each not in _strong_reads(loop)
        ]
        return [polls.until_all_arrive(self._formulas, read, updates)] if updates else []

    @cached_property
    def _history(self) -> History:
        return History(self._context)

    def _about_rounds(self, found: Termination) -> _Guesses:
        """What ties the registers of each loop to how often it has come to its atomics."""
        known = {1, *(2 * key + is_before for key in found.followed for is_before in (0, 1))}
        return {
            site: [each for each in hint.invariants if known.issuperset(self._formulas.variables(each))]
            for site, hint in self._history.hints.items()
        }

    def _waiting(self, found: Termination, loop: s.Loop, polling: Polling) -> Termination:
        (effects, first_effects), (failures, first_failures) = (
            (now(self._formulas, ghost_key(ghost)), before(self._formulas, ghost_key(ghost)))
            for ghost in (EFFECTS, FAILURES)
        )
        trip, made = self._trips[id(loop)], trips(self._formulas)
        spare, most = made - failures, sum(1 for stmt in statements(loop.body) if mark_of(stmt))
        unchanged, few = effects <= first_effects, effects <= first_effects + most
        arguments: list[_Argument] = [(few, spare <= self._formulas.make(2) - first_failures)]
        arguments += [(few, *_sparing(each, made, failures, first_failures)) for each in trip.variants()]
        guesses = [*self._offer(loop, arguments), unchanged, first_failures <= failures]
        for slack in (0, 1):
            keeps_failing = unchanged & (
                spare + first_failures <= self._formulas.make(slack).apply(Op.MIN, made)
            )
            guesses += [keeps_failing, *(negation(test) | keeps_failing for test in trip.going_on)]
        guesses += (each for poll in polling.polls.values() for each in self._remembers(trip, poll))
        inner = {
            each.site: (unchanged, first_failures <= failures)
            for each in statements(loop.body)
            if isinstance(each, s.Loop)
        }
        polled = self._with_keys(replace(found, polling=polling))
        clock = self._formulas.false <= now(self._formulas, ghost_key(CLOCK))
        timed = dict.fromkeys(found.hints, (clock,)) if ghost_key(CLOCK) in polled.followed else {}
        counts = {visits(mark_of(each)) for each in statements(self._context.kernel.body) if mark_of(each)}
        rounds = self._about_rounds(polled) if counts & polling.ghosts(self._formulas) else {}
        return self._extended(polled, timed, rounds, inner, {loop.site: guesses})

    def _remembers(self, trip: ProgressTrip, poll: Poll) -> Iterator[Term]:
        """A loop that retries with the value that it found has that in a register."""
        steps = [step for step in trip.steps if step.statement is poll.read]
        if poll.compared_with is not poll.read or not steps:
            return
        value, offset, last, clock = (
            now(self._formulas, ghost_key(ghost))
            for ghost in (*(each(mark_of(poll.read)) for each in (last_value, last_offset, stamp)), CLOCK)
        )
        found = steps[0].later.known[register_key(poll.read.target)]
        place = substitute(
            self._formulas.of(poll.read.access.offset), lambda index: trip.start.get(register_key(index))
        )
        for register in (start for key, start in trip.start.items() if place and trip.end[key] is found):
            assert place is not None
            recent = (self._formulas.false < last) & (clock <= last + polls.MARGIN // 2)
            yield trips(self._formulas).eq(0) | (register.eq(value) & offset.eq(place) & recent)


def _sparing(variant: Variant, made: Term, failures: Term, first_failures: Term) -> _Argument:
    """Each trip either fails a poll or lowers the variant."""
    *others, _ = variant.invariants(failures - first_failures)
    return (*others, made - failures <= variant.most - first_failures)


def _likeliest_first(options: list[Poll]) -> list[Poll]:
    """A lock or a retry fails unless two values are equal, and a flag while it is 0."""

    def is_unlikely(poll: Poll) -> bool:
        test = poll.fails.conjuncts()[0]
        denials = 0
        while test.head is Op.EQ and test.operands[0].head in COMPARISONS:
            test, denials = test.operands[0], denials + 1
        differs = (test.head is Op.NE) != bool(denials % 2)
        return test.head in (Op.EQ, Op.NE) and differs != (
            isinstance(poll.read, s.Update) or test.operands[1].head != 0
        )

    return sorted(options, key=is_unlikely)
