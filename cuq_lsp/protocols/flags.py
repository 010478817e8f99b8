"""Ordering one access before another by following, backwards, the releases and acquires between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from cuq_lsp.kernel import stmt as s
from cuq_lsp.protocols import blocks, chains, events
from cuq_lsp.protocols.counters import Counter, Numbering
from cuq_lsp.protocols.logic import Event
from cuq_lsp.protocols.logic import Property as P
from cuq_lsp.protocols.logic import Quantity as Q
from cuq_lsp.protocols.proof import Branch, Stuck, first_that_works
from cuq_lsp.protocols.survey import Cell

_MOST_HOPS = 4
_LONGEST_SEQUENCE = 3

Read = s.Load | s.Update


def order(branch: Branch, w: Event, i: Event, hops: int = _MOST_HOPS) -> None:
    """Closes a branch that is contradictory once `w` precedes `i`."""
    branch = blocks.unless_own(branch, w, i)
    if branch.closes():
        return
    furthest = Stuck("no release and acquire were found to order it", branch.size)
    try:
        return blocks.order_by_barrier(branch, w, i)
    except Stuck:
        pass
    survey = branch.desk.survey
    for read in survey.nearest_before(survey.reads, branch.statement(i)) if hops else ():
        for found, agent in blocks.agents(branch, w, i, read):
            try:
                never = _through(found, w, agent, read, hops - 1)
            except Stuck as stuck:
                furthest = max(furthest, stuck, key=lambda each: each.depth)
                continue
            if never.closes(agent):
                return
            branch = never
            break
    raise furthest


def _through(branch: Branch, w: Event, agent: Event, statement: Read, hops: int) -> Branch:
    """Deals with the case that the agent has made this read, and gives back the other."""
    rules = branch.desk.rules
    never, branch, read = events.latest_if_any(branch, agent, statement)
    cell = branch.desk.survey.cell_of(statement)
    if branch.statement(w) in cell.updates:
        acquired = None
        branch = branch.add(rules.onward(w, read, agent))
    else:
        branch, acquired = events.acquire_after(branch, read, agent)
        branch = branch.add(rules.onward(w, acquired, agent))
    _Acquisition(w, read, acquired, cell, hops).explain(branch)
    return never


@dataclass(frozen=True)
class _Acquisition:
    """A read that must have seen a release which `w` precedes or, with no `acquired`, `w` itself."""

    w: Event
    read: Event
    acquired: Event | None
    cell: Cell
    hops: int
    links: int = _LONGEST_SEQUENCE

    def explain(self, branch: Branch) -> None:
        counted = self._counts(branch, self.read) if isinstance(branch.statement(self.read), s.Update) else ()
        first_that_works([*counted, partial(self._from_source, branch, self.read)])

    def _from_source(self, branch: Branch, reader: Event) -> None:
        fresh, source, fed = chains.origins(branch, reader, self.cell)
        fresh.close(reason=chains.NO_START)
        for each in fed:
            self._from_write(
                each if reader == self.read else events.linked(each, source, reader, self.read), source
            )

    def _from_write(self, branch: Branch, write: Event) -> None:
        if not branch.closes():
            first_that_works(self._ways_from(branch, write))

    def _ways_from(self, branch: Branch, write: Event) -> Iterator[Callable[[], None]]:
        is_update = isinstance(branch.statement(write), s.Update)
        if (
            is_update
            and self.links == _LONGEST_SEQUENCE
            and not isinstance(branch.statement(self.read), s.Update)
        ):
            yield from self._counts(branch, write)
        yield partial(self._released, branch, write)
        if is_update and self.links:
            yield partial(replace(self, links=self.links - 1)._passed_on, branch, write)

    def _released(self, branch: Branch, write: Event) -> None:
        say, rules = branch.desk.say, branch.desk.rules
        if self.acquired is None:
            same = rules.alike(write, self.w, lambda each: say.bit(P.OBSERVES, each, self.read))
            events.compared(branch, write, self.w).add(same).close()
            return
        branch, first = events.release_before(branch, write)
        branch = branch.add(rules.hand_over(self.w, first, write, self.read, self.acquired))
        if write != self.read and isinstance(branch.statement(self.read), s.Update):
            branch = branch.add(rules.onward(self.w, first, self.acquired))
        order(branch, self.w, first, self.hops)

    def _passed_on(self, branch: Branch, update: Event) -> None:
        """The update continues a release sequence, perhaps after any number that changed nothing."""
        say, source, first = branch.desk.say, branch.size, branch.size + 1
        if not branch.desk.survey.may_keep_value(self.cell):
            return self._from_source(branch, update)
        step = branch.desk.rules.since(
            update, lambda each: say.of(Q.VALUE, each).eq(say.of(Q.WRITTEN, update)), source
        )
        changed, fresh, stopped = branch.fork(step)
        if not changed.closes():
            first_that_works(
                [partial(self._released, changed, update), partial(self._from_source, changed, update)]
            )
        for each in events.writers(fresh, first, update, self.cell.buffer):
            chains.started(each, first, self.cell).close(reason=chains.NO_START)
        for reached in events.writers(stopped, first, update, self.cell.buffer):
            for each in chains.sources(reached, source, first, self.cell):
                self._from_write(
                    events.linked(events.linked(each, source, first, update), source, update, self.read),
                    source,
                )

    def _counts(self, branch: Branch, last: Event) -> Iterator[Callable[[], None]]:
        if self.cell.change is not None and self.cell.start is not None:
            counter = Counter.at(branch.desk, self.cell)
            for numbering in counter.numberings():
                yield partial(self._counted, branch, last, counter, numbering)

    def _counted(self, branch: Branch, last: Event, counter: Counter, numbering: Numbering) -> None:
        limit = counter.count_in(branch.desk.say.of(Q.VALUE, last)) + 1
        member, branches = counter.tally(branch, last, numbering.of, limit, numbering.of(self.w))
        for each in branches:
            self._released(
                each if last == self.read else events.linked(each, member, last, self.read), member
            )
