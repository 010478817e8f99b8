"""Tactics that stay within a warp: what a lane learns from a warp barrier, a shuffle or a vote."""

from contextlib import suppress
from functools import partial
from itertools import product

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import BitCount, Expr, Geometry, Op
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.walk import variables
from cuq_lsp.prove.arith.lemmas import low_bits, ones, power
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.symbolic_state import register_key, term_of
from cuq_lsp.prove.protocols import events
from cuq_lsp.prove.protocols.events import Found
from cuq_lsp.prove.protocols.history import Mark, group_of, last_value, mark_of, visits
from cuq_lsp.prove.protocols.logic import Event, both, implies
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.predicates import Predicates
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, ProtocolContext, Stuck


def in_warp_of(context: ProtocolContext, event: Event, lane: Term | int) -> Term:
    """The rank of that lane."""
    return context.say.of(Q.RANK, event) // WARP_SIZE * WARP_SIZE + lane


def same_warp(say: Predicates, i: Event, j: Event) -> Term:
    return say.same(Q.BLOCK_NUMBER, i, j) & (say.of(Q.RANK, i) // WARP_SIZE).eq(
        say.of(Q.RANK, j) // WARP_SIZE
    )


def visits_of(say: Predicates, meeting: s.Meet, event: Event) -> Term:
    return say.ghost(visits(mark_of(meeting)), event)


def votes(branch: Branch, event: Event) -> list[s.Meet]:
    """Those whose results the event's thread may have."""
    exchanges = branch.context.history.exchanges
    voting = (each for each in exchanges if each.collective is not s.Collective.SHUFFLE)
    return [each for each in voting if events.may_have_passed(branch, event, each)]


def leader_lane(context: ProtocolContext, statement: s.Stmt) -> int | None:
    """The one lane of each warp that runs the statement, if it is the first or the last."""
    say = context.say
    for lane in (0, WARP_SIZE - 1):
        impossible = [say.bears(mark_of(statement), 0), negation((say.of(Q.RANK, 0) % WARP_SIZE).eq(lane))]
        with suppress(Stuck):
            context.lemma(impossible, lambda branch: events.described_as(branch, 0, statement).close())
            return lane
    return None


def neighbour(branch: Branch, w: Event, own: Event, i: Event, rank: Term) -> Found:
    """The arrival of another lane at the meeting that `i`'s thread came to with `own`."""
    context, meeting, arrival = branch.context, branch.statement(own), branch.size
    assert isinstance(meeting, s.Meet)
    marks = _marks_of_group(context, meeting)
    unfit, stray, came, returned = branch.fork(
        context.rules.neighbour(w, own, i, meeting, marks, rank, arrival)
    )
    unfit.close(own, i)
    stray.cite(_grouped(context, meeting), own, arrival).close(own, arrival)
    for each in events.returns(returned, arrival):
        if not each.closes(own, i, arrival, only=True):
            each = events.before_return(each, w, arrival)
            (each if meeting in votes(each, i) else with_votes(each, own, arrival)).close()
    came = came.add(context.rules.running(arrival))
    if len(marks) > 1:
        came = came.cite(_in_step(context, meeting), own, arrival)
    return events.described_as(came, arrival, meeting), arrival


def result(context: ProtocolContext, step: Description, event: Event, meeting: s.Meet) -> Term:
    """What the event's thread last got from a shuffle or vote."""
    return context.say.quoting(event, _result(step, meeting))


def source_lane(branch: Branch, event: Event, shuffle: s.Meet) -> Found:
    """The arrival whose offer the event's thread last got from the shuffle."""
    branch, own = _received(branch, event, shuffle)
    lane = branch.context.say.of(Q.LANE, own)
    branch, source = neighbour(branch, event, own, event, in_warp_of(branch.context, own, lane))
    say, chosen = branch.context.say, _term(branch, own, shuffle.lane)
    if variables(shuffle.lane):
        branch = with_votes(branch, own, source)
    for length in _counts(BitCount.LENGTH, chosen):  # the place of the first or last bit of a vote
        mine, theirs = (say.quoting(each, length) for each in (own, source))
        branch = branch.showing(say.positive(mine) & (mine <= WARP_SIZE), own, source)
        branch = branch.showing(mine.eq(theirs), own, source, event)
    return branch, source


def with_votes(branch: Branch, first: Event, second: Event) -> Branch:
    """What the last votes before two events say of their threads, and of each other within a warp."""
    for vote in (each for each in votes(branch, first) if each in votes(branch, second)):
        with suppress(Stuck):
            claim = _last_votes(branch.context, vote, branch.statement(first), branch.statement(second))
            branch = branch.cite(claim, first, second)
    return branch


def ranked(branch: Branch, event: Event) -> tuple[Branch, dict[s.Meet, Term]]:
    """The lane's rank in each vote whose lower bits its offset counts. It is less than the whole count."""
    say, statement, ranks = branch.context.say, branch.statement(event), {}
    offset = _term(branch, event, statement.access.offset) if isinstance(statement, s.MemoryStmt) else None
    lane = _lane(branch.context)
    for vote, count in product(votes(branch, event), _counts(BitCount.ONES, offset)):
        bits = _result(branch.steps[event], vote)
        if count.operands[0].head is Op.AND and bits in count.operands[0].operands:
            ranks[vote] = say.quoting(event, ones(low_bits(bits, lane)))
            counts = _has_own_bit(branch, event, vote)
            branch = with_votes(branch, event, event).showing(counts, event)
            mask = next(each for each in count.operands[0].operands if each is not bits)
            is_below = say.quoting(event, mask).eq(say.quoting(event, power(lane) - 1))
            branch = branch.deducing(is_below, *_placing(branch, event))
            branch = branch.deducing(say.quoting(event, count).eq(ranks[vote]), is_below)
            branch = branch.deducing(ranks[vote] < say.quoting(event, ones(bits)), counts)
    return branch, ranks


def apart_by_votes(branch: Branch, first: Event, second: Event) -> Branch:
    """`with_votes`, and that two lanes have different ranks in one vote."""
    say = branch.context.say
    branch, mine = ranked(branch, first)
    branch, theirs = ranked(branch, second)
    branch = with_votes(branch, first, second)
    for vote in (each for each in mine if each in theirs):
        own, other = (result(branch.context, branch.steps[each], each, vote) for each in (first, second))
        lanes = [say.quoting(each, _lane(branch.context)) for each in (first, second)]
        differ = own.ne(other) | lanes[0].eq(lanes[1]) | mine[vote].ne(theirs[vote])
        branch = branch.deducing(differ, *(_has_own_bit(branch, each, vote) for each in (first, second)))
    return branch


def _lane(context: ProtocolContext) -> Term:
    """As a thread computes it."""
    return context.rank % WARP_SIZE


def _placing(branch: Branch, event: Event) -> list[Term]:
    """What is known of the event's rank and of the size of a block."""
    say = branch.context.say
    about = say.volume(Geometry.BLOCK_DIM).unknowns | {say.of(Q.RANK, event)}
    return [each for each in branch.supposed if each.unknowns <= about]


def _has_own_bit(branch: Branch, event: Event, vote: s.Meet) -> Term:
    say, bits = branch.context.say, result(branch.context, branch.steps[event], event, vote)
    return (say.number(0) <= bits) & say.has_bit(bits, say.quoting(event, branch.context.rank))


def _result(step: Description, meeting: s.Meet) -> Term:
    assert meeting.target is not None
    return step.earlier[register_key(meeting.target)]


def _term(branch: Branch, event: Event, operand: Expr) -> Term | None:
    return term_of(branch.steps[event].earlier, branch.context.say.formulas.of(operand))


def _counts(what: BitCount, term: Term | None) -> list[Term]:
    return list(dict.fromkeys(part for part in term.subterms() if part.head is what)) if term else []


def _received(branch: Branch, event: Event, meeting: s.Meet) -> Found:
    branch, arrival = events.latest(branch, event, meeting)
    other, branch = branch.fork(branch.context.rules.received(arrival, event, meeting, branch.steps[event]))
    other.close(event)
    return branch, arrival


def _last_votes(context: ProtocolContext, vote: s.Meet, first: s.Stmt | None, second: s.Stmt | None) -> Claim:
    """A lane that counts has its own bit set, and lanes that count alike get the same."""
    say, statements = context.say, (first, second)
    steps = {event: context.roles.steps_marked([mark_of(each)])[0] for event, each in enumerate(statements)}
    bits = [result(context, steps[event], event, vote) for event in steps]
    offers = [say.ghost(last_value(mark_of(vote)), event) for event in steps]
    is_match = vote.collective is s.Collective.MATCH
    together = same_warp(say, 0, 1) & visits_of(say, vote, 0).eq(visits_of(say, vote, 1))
    facts = [
        *((say.number(0) <= each) & (each < 1 << WARP_SIZE) for each in bits),
        *(
            implies(
                say.number(1) if is_match else offers[event], say.has_bit(bits[event], say.of(Q.RANK, event))
            )
            for event in steps
        ),
        implies(together & offers[0].eq(offers[1]) if is_match else together, bits[0].eq(bits[1])),
    ]

    def prove(branch: Branch) -> None:
        claim = _voted(context, vote)
        branch, mine = _received(events.described_as(branch, 0, first), 0, vote)
        branch, theirs = _received(events.described_as(branch, 1, second), 1, vote)
        branch.cite(claim, mine, 0, mine).cite(claim, theirs, 1, theirs).cite(claim, mine, 0, theirs).close()

    marked = (say.bears(mark_of(each), event) for event, each in enumerate(statements))
    return context.lemma([*marked, negation(both(*facts))], prove)


def _voted(context: ProtocolContext, vote: s.Meet) -> Claim:
    """What one arrival gets from another of its warp that has the same number."""
    say, mark = context.say, mark_of(vote)
    own, later, other = range(3)

    def prove(branch: Branch) -> None:
        branch = events.described_as(events.described_as(branch, own, vote), other, vote)
        branch, arrival = neighbour(branch, other, own, later, say.of(Q.RANK, other))
        about = [partial(say.of, Q.RESULT), partial(say.of, Q.VALUE), partial(say.bit, P.DEPARTS)]
        events.compared(branch, arrival, other).add(context.rules.alike(arrival, other, *about)).close()

    impossible = [
        say.bears(mark, own),
        say.bears(mark, other),
        say.before(own, later),
        same_warp(say, own, other),
        visits_of(say, vote, own).eq(visits_of(say, vote, other)),
        negation(say.all_of(say.exchanged(vote.collective, own, own, later, other))),
    ]
    return context.lemma(impossible, prove)


def _marks_of_group(context: ProtocolContext, meeting: s.Meet) -> list[Mark]:
    return [mark_of(each) for each in group_of(context.say.kernel.body, meeting)]


def _grouped(context: ProtocolContext, meeting: s.Meet) -> Claim:
    """The statements of the meeting's group are those with its kind and its mask."""
    marks = _marks_of_group(context, meeting)

    def prove(branch: Branch) -> None:
        branch = events.described_as(branch, 0, meeting)
        outside, *inside = branch.fork(context.rules.describe_in_warp(1, context.roles.steps_in_warp()))
        for each in (*events.described(outside, 1, marks), *inside):
            each.close()

    return context.lemma(
        [context.say.bears(mark_of(meeting), 0), context.say.is_misgrouped(marks, 1, 0)], prove
    )


def _in_step(context: ProtocolContext, meeting: s.Meet) -> Claim:
    """Arrivals with the same number in a group are at one statement."""
    say, marks = context.say, _marks_of_group(context, meeting)
    others = [each for each in marks if each != mark_of(meeting)]

    def prove(root: Branch) -> None:
        for branch in events.described(events.described_as(root, 0, meeting), 1, others):
            branch.close()

    impossible = [
        say.bears(mark_of(meeting), 0),
        say.bears_one_of(others, 1),
        same_warp(say, 0, 1),
        say.visits_to(marks, 1).eq(say.visits_to(marks, 0)),
    ]
    return context.lemma(impossible, prove)
