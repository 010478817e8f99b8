"""The ways to show that events 0 and 1, two accesses, are not the first race of an execution."""

from collections.abc import Callable, Iterator
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.protocols import blocks, chains, events, flags, locks
from cuq_lsp.protocols.counters import with_tickets
from cuq_lsp.protocols.logic import Event
from cuq_lsp.protocols.proof import Branch, Stuck, first_that_works

Read = s.Load | s.Update


def refute_race(branch: Branch) -> None:
    if not branch.closes():
        first_that_works(_strategies(branch), Stuck("no flag, lock or counter is read before either access"))


def _strategies(branch: Branch) -> Iterator[Callable[[], None]]:
    survey = branch.desk.survey
    reads = [_reads_before(branch, event) for event in (0, 1)]
    common = [(a, b) for a in reads[0] for b in reads[1] if survey.cell_of(a) is survey.cell_of(b)]
    for first, second in common:
        for discipline in locks.disciplines(branch.desk, survey.cell_of(first)):
            if (
                discipline.alternatives_to(first)[0] is first
                and discipline.alternatives_to(second)[0] is second
            ):
                yield partial(discipline.exclude, branch, first, second)
    for first, second in common:
        if isinstance(first, s.Update) and isinstance(second, s.Update) and survey.cell_of(first).is_counter:
            yield partial(_own_slots, branch, first, second)
    for receiver in sorted((1, 0), key=lambda event: -len(reads[event])):
        if reads[receiver]:
            yield partial(flags.order, branch, 1 - receiver, receiver)
    if any(fence.strong.order is s.Order.SC for fence in survey.fences):
        yield partial(_one_sees_other, branch)


def _reads_before(branch: Branch, event: Event) -> list[Read]:
    """By the thread itself, or by any of its block before a barrier."""
    survey = branch.desk.survey
    return survey.nearest_before(
        (
            read
            for read in survey.reads
            if events.may_have_passed(branch, event, read) or blocks.barriers_between(branch, read, event)
        ),
        branch.statement(event),
    )


def _own_slots(branch: Branch, first: s.Update, second: s.Update) -> None:
    """What each access touches follows from a value that a counter gave to it or to its leader."""

    def apart(found: Branch, mine: Event, theirs: Event) -> None:
        with_tickets(found, mine, theirs).close(
            reason="the counter was not shown to give the two threads different places"
        )

    def with_first(found: Branch, mine: Event) -> None:
        first_that_works(
            partial(apart, each, mine, theirs) for each, theirs in blocks.agents(found, 0, 1, second)
        )

    first_that_works(partial(with_first, *found) for found in blocks.agents(branch, 1, 0, first))


def _one_sees_other(branch: Branch) -> None:
    """Dekker's argument: of two threads that store, run a `fence.sc` and load, one sees the other's store."""
    survey, rules = branch.desk.survey, branch.desk.rules
    kinds = (
        [each for each in survey.atomics if not isinstance(each, s.Load)],
        [each for each in survey.fences if each.strong.order is s.Order.SC],
        [each for each in survey.atomics if isinstance(each, s.Load)],
    )

    def gather(branch: Branch, found: list[Event]) -> None:
        if len(found) == 2 * len(kinds):
            return conclude(branch, found)
        event = len(found) // len(kinds)
        for statement in events.passed(branch, event, kinds[len(found) % len(kinds)]):
            branch, visited, visit = events.latest_if_any(branch, event, statement)
            if not visited.closes():
                gather(visited, [*found, visit])
        branch.close(event)

    def conclude(branch: Branch, found: list[Event]) -> None:
        store, fence, load, other_store, other_fence, other_load = found
        branch = branch.add(rules.serial(store, other_store, fence, other_fence))
        for w, own, far, read in (
            (store, fence, other_fence, other_load),
            (other_store, other_fence, fence, load),
        ):
            branch = branch.add(
                rules.onward(w, w, own), rules.onward(w, far, read), rules.not_stale(w, read, w)
            )
            statement = branch.statement(read)
            assert isinstance(statement, s.Load)
            branch, _, fed = chains.origins(branch, read, survey.cell_of(statement))
            for each in fed:
                each.close()
        branch.close()

    gather(branch, [])
