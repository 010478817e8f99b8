"""The tactics to try, in order, to show that two accesses are not the first race of an execution."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from cuq_lsp.kernel import stmt as s
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.protocols import blocks, chains, events, locks, stored, warps
from cuq_lsp.prove.protocols.counters import with_tickets
from cuq_lsp.prove.protocols.flags import BackwardSearch, Relay
from cuq_lsp.prove.protocols.history import mark_of, visits
from cuq_lsp.prove.protocols.logic import Event
from cuq_lsp.prove.protocols.proof_tree import Branch, first_that_works
from cuq_lsp.prove.protocols.roles import Read
from cuq_lsp.prove.protocols.rounds import GridBarrier

Tactic = Callable[[], None]


def refute_race(branch: Branch) -> None:
    if not branch.closes():
        first_that_works(_strategies(branch))


def _strategies(branch: Branch) -> Iterator[Tactic]:
    roles = branch.context.roles
    reads = [_reads_before(branch, event) for event in (0, 1)]
    if branch.context.history.stored:
        yield partial(stored.bounded, branch)
    for cell in dict.fromkeys(map(roles.cell_of, (*reads[0], *reads[1]))):
        if barrier := GridBarrier.at(branch.context, cell):
            yield partial(_by_grid_barriers, branch, barrier)
    yield from _exclusions(branch)
    if branch.context.history.exchanges:
        yield lambda: warps.apart_by_votes(branch, 0, 1).close()
    alternate = all(reads) and not set(reads[0]) & set(reads[1])
    if alternate:
        yield from _by_rounds(branch)
    for receiver in sorted(
        (1, 0), key=lambda event: (-len(reads[event]), not isinstance(branch.statement(event), s.Load))
    ):
        if reads[receiver]:
            yield partial(
                BackwardSearch(1 - receiver).order,
                branch,
                receiver,
                lambda rest: first_that_works(_exclusions(rest)),
            )
    if all(reads):
        yield from () if alternate else _by_rounds(branch)
        yield from (partial(_relayed, branch, Relay(upwards)) for upwards in (True, False))
    if any(fence.strong.order is s.Order.SC for fence in roles.fences):
        yield partial(_one_sees_other, branch)


def _exclusions(branch: Branch) -> Iterator[Tactic]:
    """What two threads that have been to the same atomic cannot both do."""
    roles = branch.context.roles
    pairs = product(_reads_before(branch, 0), _reads_before(branch, 1))
    common = [(a, b) for a, b in pairs if roles.cell_of(a) is roles.cell_of(b)]
    for cell in dict.fromkeys(roles.cell_of(first) for first, _ in common):
        for discipline in locks.disciplines(branch.context, cell):
            here = (pair for pair in common if roles.cell_of(pair[0]) is cell)
            kinds = {tuple(discipline.alternatives_to(each)[0].site for each in pair): pair for pair in here}
            ways = list(kinds.values())
            yield from (partial(_locked, discipline, [pair], branch) for pair in ways)
            if len(ways) > 1:  # with several locks held, which one they share may depend on the data
                yield partial(_locked, discipline, ways, branch)
    if any(
        isinstance(a, s.Update) and isinstance(b, s.Update) and roles.cell_of(a).is_counter for a, b in common
    ):
        yield partial(_own_slots, branch)


def _locked(discipline: locks.Lock | locks.Turns, ways: Sequence[tuple[Read, Read]], branch: Branch) -> None:
    if ways:
        discipline.exclude(branch, *ways[0], partial(_locked, discipline, ways[1:]))
    else:
        branch.close(reason=locks.NOT_HELD)


def _either_way(branch: Branch, first_is_first: Term, relay: Relay | None = None) -> None:
    forwards, backwards = branch.fork(branch.context.rules.cases(first_is_first))
    BackwardSearch(0, relay=relay).order(forwards, 1)
    BackwardSearch(1, relay=relay).order(backwards, 0)


def _relayed(branch: Branch, relay: Relay) -> None:
    _either_way(branch, relay.is_behind(branch.context.say, 0, 1), relay)


def _by_rounds(branch: Branch) -> Iterator[Tactic]:
    """In a loop, the access that fewer releases came before is the earlier one, and else the write."""
    counts = [count for event in (0, 1) for count in _trips(branch, event)]
    if len(counts) == 2:
        ways = [counts[0] <= counts[1], counts[0] < counts[1]]
        for way in reversed(ways) if isinstance(branch.statement(0), s.Load) else ways:
            yield partial(_either_way, branch, way)


def _trips(branch: Branch, event: Event) -> list[Term]:
    """How often the thread has been to the release that follows the access, or to a barrier before that."""
    roles, access = branch.context.roles, branch.statement(event)
    ends: list[s.Stmt] = [*roles.barriers, *(each for each in roles.atomics if not isinstance(each, s.Load))]
    ahead = roles.nearest_after((each for each in ends if roles.share_loop(access, each)), access)
    behind = events.passed(branch, event, filter(roles.is_looped, ends))
    behind.sort(key=lambda each: not isinstance(each, s.Meet))
    return [branch.context.say.ghost(visits(mark_of(each)), event) for each in (*ahead, *behind)[:1]]


def _by_grid_barriers(branch: Branch, barrier: GridBarrier) -> None:
    """Accesses of one round are apart, and otherwise the later one's last wait orders them."""
    rules, first, second = branch.context.rules, barrier.entered(0), barrier.entered(1)
    forwards, branch = branch.fork(rules.cases(first < second))
    backwards, together = branch.fork(rules.cases(second < first))
    together.close(reason="no grid barrier was shown to separate the two accesses")
    for w, i, ordered in ((0, 1, forwards), (1, 0, backwards)):
        for waited, wait in barrier.last_waits(ordered, i):
            BackwardSearch(w).through(waited, i, wait).close()


def _reads_before(branch: Branch, event: Event) -> list[Read]:
    """By the thread itself, or by any of its block before a barrier."""
    roles = branch.context.roles
    return roles.nearest_before(
        (
            read
            for read in roles.reads
            if events.may_have_passed(branch, event, read)
            or blocks.barriers_between(branch, read, event)
            or blocks.warp_barriers_between(branch, read, event)
        ),
        branch.statement(event),
    )


def _own_slots(branch: Branch) -> None:
    """What each access touches follows from a value that a counter gave to it or to its leader."""
    reason = "the counter was not shown to give the two threads different places"
    branch = with_tickets(branch, 0, 1)
    if warps.votes(branch, 0):
        together, branch = branch.fork(branch.context.rules.cases(warps.same_warp(branch.context.say, 0, 1)))
        if not together.closes():
            warps.apart_by_votes(together, 0, 1).close(reason=reason)
    branch.close(reason=reason)


def _one_sees_other(branch: Branch) -> None:
    """Dekker's argument: of two threads that store, run a `fence.sc` and load, one sees the other's store."""
    roles, rules = branch.context.roles, branch.context.rules
    kinds = (
        [each for each in roles.atomics if not isinstance(each, s.Load)],
        [each for each in roles.fences if each.strong.order is s.Order.SC],
        [each for each in roles.atomics if isinstance(each, s.Load)],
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
            branch, _, fed = chains.origins(branch, read, roles.cell_of(statement))
            for each in fed:
                each.close()
        branch.close()

    gather(branch, [])
