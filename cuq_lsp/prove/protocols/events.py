"""Tactics that bring in an earlier event: one of the same thread, or the write that a read saw."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.symbolic_state import ghost_key
from cuq_lsp.prove.protocols.history import (
    RETURNING,
    Mark,
    last_offset,
    last_value,
    mark_of,
    stamp,
    strength_of,
    visits,
)
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.logic import Property as P
from cuq_lsp.prove.protocols.logic import Quantity as Q
from cuq_lsp.prove.protocols.proof_tree import Branch, Claim, ProtocolContext, Stuck

Found = tuple[Branch, Event]


def described(branch: Branch, event: Event, marks: Sequence[Mark]) -> list[Branch]:
    """A branch for each statement that the event, known to bear one of these marks, may come from."""
    steps = branch.context.roles.steps_marked(marks)
    other, *branches = branch.fork(branch.context.rules.describe_marked(event, marks, steps))
    other.close(event)
    return [_recalling(each, event, step) for each, step in zip(branches, steps, strict=True)]


def described_as(branch: Branch, event: Event, statement: s.Stmt | None) -> Branch:
    branches = described(branch, event, [mark_of(statement)])
    if len(branches) != 1:
        raise Stuck
    return branches[0]


def writers(branch: Branch, write: Event, reader: Event, buffer: int) -> Iterator[Branch]:
    """A branch for each statement that may have made a write which overlaps the reader."""
    steps = branch.context.roles.steps_writing(buffer)
    placed = branch.add(branch.context.rules.running(write))
    other, *branches = placed.fork(branch.context.rules.describe_writer(write, buffer, steps))
    other.close(write, reader)
    for each, step in zip(branches, steps, strict=True):
        each = _recalling(each, write, step)
        if not each.closes(write, reader, only=True):
            yield each


def _recalling(branch: Branch, event: Event, step: Description) -> Branch:
    """Also knows that the event's thread got the same each time that it loaded one constant element."""
    branch = branch.knowing(event, step)
    for loads in branch.context.history.repeated:
        if all(may_have_passed(branch, event, load) for load in loads):
            with suppress(Stuck):
                branch = branch.cite(_loads_agree(branch.context, *loads), event)
    return branch


def _loads_agree(context: ProtocolContext, first: s.Load, second: s.Load) -> Claim:
    say, marks = context.say, (mark_of(first), mark_of(second))

    def prove(branch: Branch) -> None:
        branch, x = latest(branch, 0, first)
        branch, y = latest(branch, 0, second)
        write = branch.size
        same, written = branch.fork(context.rules.unchanged(x, y, write))
        same.close()
        for each in writers(written, write, x, first.access.buffer):
            each.close()

    offsets, values = ([say.ghost(kind(mark), 0) for mark in marks] for kind in (last_offset, last_value))
    impossible = [
        *(say.positive(say.ghost(stamp(mark), 0)) for mark in marks),
        say.of(Q.TIME, 0) <= say.of(Q.HORIZON, 0),
        offsets[0].eq(offsets[1]),
        negation(values[0].eq(values[1])),
    ]
    return context.lemma(impossible, prove)


def returns(branch: Branch, event: Event) -> list[Branch]:
    return described(branch.add(branch.context.rules.running(event)), event, [RETURNING])


def before_return(branch: Branch, event: Event, returning: Event) -> Branch:
    """A described event of the thread that returns comes first."""
    return marked(compared(branch, event, returning), event, returning)


def may_have_passed(branch: Branch, event: Event, statement: s.Stmt) -> bool:
    count = branch.steps[event].earlier.get(ghost_key(visits(mark_of(statement))))
    return count is not None and count.head != 0


def passed(branch: Branch, event: Event, candidates: Iterable[s.Stmt]) -> list[s.Stmt]:
    """Those that the event's thread may have been to, the nearest first."""
    possible = (each for each in candidates if may_have_passed(branch, event, each))
    return branch.context.roles.nearest_before(possible, branch.statement(event))


def latest_if_any(branch: Branch, event: Event, statement: s.Stmt) -> tuple[Branch, Branch, Event]:
    """The branch in which the thread has not been there, and the one with its last visit."""
    rules, visit = branch.context.rules, branch.size
    never, visited = branch.fork(rules.latest(event, mark_of(statement), visit))
    return never, described_as(visited.add(rules.running(visit)), visit, statement), visit


def latest(branch: Branch, event: Event, statement: s.Stmt) -> Found:
    never, visited, visit = latest_if_any(branch, event, statement)
    never.close(event)
    return visited, visit


def acquire_after(branch: Branch, read: Event, event: Event) -> Found:
    """The read itself, or a fence after it and no later than another event of its thread."""
    roles, final = branch.context.roles, branch.statement(event)
    if isinstance(final, s.Fence) and final.strong.order.acquires:
        return branch, event
    fences = [
        each for each in roles.fences if each.strong.order.acquires and may_have_passed(branch, event, each)
    ]
    later = [each for each in fences if roles.precedes(branch.statement(read), each)]
    own = strength_of(branch.statement(read))
    return _pattern_end(
        branch,
        read if own and own.order.acquires else None,
        event,
        later,
        "" if _is_ordered_elsewhere(branch, read, acquiring=True) else "no acquire follows the atomic read",
    )


def release_before(branch: Branch, write: Event) -> Found:
    """The write itself, or a fence before it."""
    fences = passed(
        branch, write, (each for each in branch.context.roles.fences if each.strong.order.releases)
    )
    own = strength_of(branch.statement(write))
    return _pattern_end(
        branch,
        write if own and own.order.releases else None,
        write,
        fences,
        ""
        if _is_ordered_elsewhere(branch, write, acquiring=False)
        else "no release precedes the atomic write",
    )


def linked(branch: Branch, first: Event, middle: Event, last: Event) -> Branch:
    """If each of the three is the next or is observed by it, that holds of the first and the last."""
    say, rules = branch.context.say, branch.context.rules
    return branch.add(
        rules.relay(first, middle, last),
        rules.alike(middle, last, lambda each: say.bit(P.OBSERVES, first, each)),
        rules.alike(first, middle, lambda each: say.bit(P.OBSERVES, each, last)),
    )


def compared(branch: Branch, first: Event, second: Event) -> Branch:
    """If two described events are of one thread, what each remembers tells which came first."""
    rules = branch.context.rules
    pairs = ((first, second), (second, first))
    return branch.add(*(rules.ordered(i, j, mark_of(branch.statement(i))) for i, j in pairs))


def timed(branch: Branch, first: Event, second: Event) -> Branch:
    """Events at different times are different."""
    return branch.add(branch.context.rules.alike(first, second, partial(branch.context.say.of, Q.TIME)))


def _is_ordered_elsewhere(branch: Branch, event: Event, *, acquiring: bool) -> bool:
    """Whether any access to its buffer acquires, or releases. Then this one was only a wrong guess."""
    access = branch.statement(event)
    orders = (
        each.access.strong.order
        for each in branch.context.roles.atomics
        if each.access.strong
        and isinstance(access, s.MemoryStmt)
        and each.access.buffer == access.access.buffer
    )
    return any(order.acquires if acquiring else order.releases for order in orders)


def marked(branch: Branch, first: Event, second: Event) -> Branch:
    """Events of different statements are different."""
    return branch.add(branch.context.rules.alike(first, second, partial(branch.context.say.of, Q.MARK)))


def _pattern_end(
    branch: Branch, itself: Event | None, event: Event, fences: Sequence[s.Stmt], missing: str
) -> Found:
    def is_narrow(statement: s.Stmt | None) -> bool:
        strong = strength_of(statement)
        return strong is None or not strong.scope.covers(s.Scope.GPU)

    wide = [each for each in fences if not is_narrow(each)]
    if itself is not None and not (wide and is_narrow(branch.statement(itself))):
        return branch, itself
    for fence in (*wide, *filter(is_narrow, fences)):
        try:
            return latest(branch, event, fence)
        except Stuck:
            continue
    if itself is None:
        raise Stuck(missing, branch.size)
    return branch, itself
