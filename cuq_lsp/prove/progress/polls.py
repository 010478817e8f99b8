"""When a read counts as a failed poll, and the ghosts that count those. Mirrors `coq/Progress/Polls.v`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op, Special, Var
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.phases.formulas import Formulas, Renaming, negation, substitute
from cuq_lsp.prove.phases.generator import Description, now
from cuq_lsp.prove.phases.symbolic_state import ghost_key, register_key
from cuq_lsp.prove.phases.trip import COMPARISONS
from cuq_lsp.prove.progress.trips import ProgressTrip
from cuq_lsp.prove.protocols.history import (
    CLOCK,
    last_offset,
    last_value,
    mark_of,
    offset_term,
    remember,
    stamp,
    value_term,
    visits,
)

EFFECTS, FAILURES = 2, 3
# The variables of a condition. Any other stands for that ghost, just before the read.
VALUE, OFFSET, INDEX = 1, 2, 3
MARGIN = 8  # how many actions before a failed poll the read that it is compared with may be
NO_CEILING = 1 << 128

Read = s.Load | s.Update


@dataclass(frozen=True)
class Poll:
    read: Read
    fails: Term
    compared_with: Read | None = None  # it fails only if the cell has changed since that read


@dataclass(frozen=True)
class Polling:
    polls: Mapping[int, Poll] = field(default_factory=dict)  # by site
    ceiling: int = NO_CEILING

    def update(self, formulas: Formulas, statement: s.Stmt | None) -> dict[int, Term]:
        changes = remember(formulas, statement)
        if not isinstance(statement, s.Load | s.Fence):
            changes[EFFECTS] = now(formulas, ghost_key(EFFECTS)) + self._effect(formulas, statement)
        if isinstance(statement, Read) and (poll := self.polls.get(statement.site)):
            failed = formulas.select(_in_two_states(formulas, poll), formulas.true, formulas.false)
            changes[FAILURES] = now(formulas, ghost_key(FAILURES)) + failed
        return changes

    def ghosts(self, formulas: Formulas) -> set[int]:
        """Those that the counts depend on."""
        named = {index for poll in self.polls.values() for index in formulas.variables(poll.fails)}
        counts = {EFFECTS, FAILURES} if self.polls else set()
        return counts | {CLOCK if index == INDEX else index for index in named - {VALUE, OFFSET}}

    def _effect(self, formulas: Formulas, statement: s.Stmt | None) -> Term:
        if not (isinstance(statement, s.Update) and statement.site in self.polls):
            return formulas.true
        value = substitute(formulas.of(statement.value), lambda index: now(formulas, register_key(index)))
        assert value is not None
        written = formulas.make(WrapTo(8 * statement.access.width, False), value)
        old, new = (each.apply(Op.MIN, self.ceiling) for each in (value_term(formulas, statement), written))
        return old.ne(new)


def _in_two_states(formulas: Formulas, poll: Poll) -> Term:
    own = {VALUE: value_term(formulas, poll.read), OFFSET: offset_term(formulas, poll.read)}
    fails = substitute(
        poll.fails,
        lambda index: own.get(index) or now(formulas, ghost_key(CLOCK if index == INDEX else index)),
    )
    assert fails is not None
    return fails


def candidates(
    trip: ProgressTrip, in_trip: Description, in_kernel: Description, reads: Sequence[Read]
) -> list[Poll]:
    """For one read, as a trip and as the whole kernel describe it: each test of its value, both ways round.

    What it is compared with must be fixed at launch, or be what the thread last found at one of the `reads`.
    """
    read, formulas = in_trip.statement, trip.formulas
    assert isinstance(read, Read)
    value = in_trip.later.known[register_key(read.target)]
    meanings = {value: formulas.variable(VALUE)}
    earlier: dict[Term, Read] = {}
    for step in trip.steps[: trip.steps.index(in_trip)]:
        if isinstance(step.statement, Read) and register_key(step.statement.target) in step.later.known:
            earlier[step.later.known[register_key(step.statement.target)]] = step.statement
    earlier |= {start: read for key, start in trip.start.items() if trip.end[key] is value}
    meanings |= {term: formulas.variable(last_value(mark_of(other))) for term, other in earlier.items()}
    meanings = _fixed_registers(trip, in_kernel, reads) | meanings
    found = []
    for test in _tests(trip, value):
        if all(unknown in meanings for unknown in test.unknowns if isinstance(unknown.head, Var)):
            fails = Renaming(lambda unknown: meanings.get(unknown, unknown))(test)
            other = next((earlier[unknown] for unknown in earlier if unknown in test.unknowns), None)
            for each in (fails, negation(fails)):
                found.append(Poll(read, each & follows(formulas, other) if other else each, other))
    return [poll for poll in found if _is_plain(poll.fails)]


def until_all_arrive(formulas: Formulas, read: Read, updates: Sequence[s.Update]) -> Poll:
    """It fails while some block has added to the counter less often than this thread has."""
    x, y, z = (formulas.make(Special(Geometry.GRID_DIM, axis)) for axis in range(3))
    counts = [formulas.variable(visits(mark_of(update))) for update in updates]
    return Poll(read, formulas.variable(VALUE) < sum(counts[1:], counts[0]) * (x * y * z))


def follows(formulas: Formulas, other: Read) -> Term:
    """The thread has just read the same place."""
    offset, last = (formulas.variable(ghost(mark_of(other))) for ghost in (last_offset, stamp))
    recent = (formulas.false < last) & (formulas.variable(INDEX) < last + MARGIN)
    return formulas.variable(OFFSET).eq(offset) & recent


def _tests(trip: ProgressTrip, value: Term) -> Iterator[Term]:
    """Those of this trip, and those with which the next begins."""
    for fact in (*trip.facts, *map(trip.at_end, trip.going_on)):
        tests = [part for part in fact.subterms() if part.head in COMPARISONS and value in part.unknowns]
        for test in dict.fromkeys(tests):
            if not _is_range(test, value) and not any(other in test.operands for other in tests):
                yield test


def _is_range(test: Term, value: Term) -> bool:
    """The fact that a value fits its type."""
    low, high = test.operands
    is_top = test.head is Op.LT and low is value and isinstance(high.head, int) and high.head in _TOPS
    return is_top or (test.head is Op.LE and low.head == 0 and high is value)


_TOPS = frozenset(1 << bits for bits in (8, 16, 32, 64, 128))


def _fixed_registers(trip: ProgressTrip, in_kernel: Description, reads: Sequence[Read]) -> dict[Term, Term]:
    formulas, known = trip.formulas, in_kernel.earlier
    ghosts = (last_value(mark_of(read)) for read in reads)
    remembered = {known[ghost_key(ghost)]: formulas.variable(ghost) for ghost in ghosts}

    def look(index: int) -> Term | None:
        return remembered.get(formulas.variable(index))

    terms = {
        start: substitute(known[key], look) for key, start in trip.start.items() if start not in trip.changing
    }
    return {start: term for start, term in terms.items() if term is not None}


def _is_plain(term: Term) -> bool:
    """Scripts can speak of variables only within sums, products, comparisons and the like."""
    is_closed = not any(isinstance(unknown.head, Var) for unknown in term.unknowns)
    return is_closed or term.is_unknown or (isinstance(term.head, Op) and all(map(_is_plain, term.operands)))
