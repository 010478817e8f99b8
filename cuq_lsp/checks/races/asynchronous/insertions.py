"""Candidate waits, barriers and proxy fences for a fault of asynchronous code, the likeliest first."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from cuq_lsp.base.spans import Edit
from cuq_lsp.checks.common.timeline import Timeline
from cuq_lsp.checks.common.wording import kernel_frames
from cuq_lsp.checks.races.asynchronous.reasons import early_arrival, latest_drain
from cuq_lsp.checks.races.data_race.barriers import barrier_patches, uniform_part
from cuq_lsp.checks.races.ordering.alternatives import TitledPatch
from cuq_lsp.checks.races.ordering.qualifiers import matches
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import INDEX_GEOMETRIES
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.uniformity import Uniformity
from cuq_lsp.repair.branches import constructs
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import LOOPS, SyntaxNode
from cuq_lsp.repair.source.patch import Patch
from cuq_lsp.repair.source.snippets import SnippetWriter
from cuq_lsp.search.gate_state import Misuse
from cuq_lsp.search.witness import Act, Witness

_Snippet = Callable[[SnippetWriter], str]

_CLUSTER_BARRIER = ("barrier.cluster.arrive", "barrier.cluster.wait")
_MOST_PLACES = 2


class Insertions:
    def __init__(self, context: KernelContext, witness: Witness, timeline: Timeline) -> None:
        self._context, self._witness, self._timeline = context, witness, timeline
        self._earlier, self._later = sorted(witness.culprits)
        self._first, self._second = (witness.events[at] for at in sorted(witness.culprits))

    def crosses_proxies(self, generic: int, other: int) -> bool:
        one, another = (self._timeline.queue(self._witness.events[at]) for at in (generic, other))
        return not (one and one.in_async_proxy) and another is not None and another.in_async_proxy

    def proxy_fences(self) -> Iterator[TitledPatch]:
        """Before the barrier that hands the data over, so that it covers all that the thread has done."""
        fence, timeline = self._proxy_fence(self._later), self._timeline
        handed = [at for at in timeline.after(self._earlier, timeline.hands_over) if at < self._later]
        for position in (*handed[:1], self._later):
            for patch in self._before(self._chain(self._site(position)), fence):
                yield "Insert proxy fence", patch
        for patch in self._after(self._chain(self._first.site), fence):
            yield "Insert proxy fence", patch

    def waits(self) -> Iterator[TitledPatch]:
        """As late as possible, to keep the overlap that the copy is there for."""
        timeline, wait = self._timeline, self._wait(self._earlier)
        if wait is None:
            return
        yield from self._fewer_pending()
        handed = [at for at in timeline.after(self._earlier, timeline.hands_over) if at < self._later]
        is_own = self._first.thread == self._second.thread
        for position in (*handed[-1:], *[self._later] * is_own):
            for patch in self._before(self._chain(self._site(position)), wait):
                yield "Insert wait", patch
        yield from islice(self._waits_with_barriers(wait), _MOST_PLACES)
        for patch in self._after(self._chain(self._first.site), wait):
            yield "Insert wait", patch

    def barriers(self) -> Iterator[TitledPatch]:
        """Those that the fixes of plain races lack: after a wait, with a wait or a fence, or of a cluster."""
        if self._first.thread == self._second.thread:
            return
        name, barrier, uniformity = self._barrier(self._first.thread.block != self._second.thread.block)
        if name == "cluster barrier" and len(self._clusters) > 1:
            return
        for issue, other in ((self._earlier, self._later), (self._later, self._earlier)):
            queue = self._timeline.queue(self._witness.events[issue])
            drains = self._operations(lambda each: isinstance(each, s.Drain) and each.queue is queue)  # noqa: B023
            for drain in drains[:1] if self._witness.events[issue].act is Act.STORE else drains[-1:]:
                for patch in self._after(self._uniform(drain, uniformity), barrier):
                    yield f"Insert {name}", patch
            if not drains and (wait := self._wait(issue)) and self._site(issue) < self._site(other):
                yield from islice(self._waits_with_barriers(wait), 1)
            if self.crosses_proxies(other, issue) and not self._operations(_is_proxy_fence):
                both = _joined(self._proxy_fence(issue), barrier)
                for patch in islice(self._between(both, uniformity), 1):
                    yield f"Insert proxy fence and {name}", patch
        if name == "cluster barrier":
            for patch in self._between(barrier, uniformity):
                yield "Insert cluster barrier", patch

    def later_arrivals(self) -> Iterator[TitledPatch]:
        """Moves the statement of an arrival below that of the access which it should cover."""
        for own, other in ((self._later, self._earlier), (self._earlier, self._later)):
            if (arrival := early_arrival(self._timeline, own, other)) is None:
                continue
            pairs = zip(self._chain(self._site(arrival)), self._chain(self._site(own)), strict=False)
            for moved, access in islice(((one, two) for one, two in pairs if one != two), 1):
                siblings = moved.parent.children if moved.parent else []
                if access in siblings and moved.span < access.span and not access.is_value:
                    start = siblings[siblings.index(moved) + 1].preceded_by("")[0].span
                    removal = Edit(replace(moved.span, end_line=start.line, end_column=start.column), "")
                    yield (
                        "Move the arrival after the access",
                        Patch((removal, *access.followed_by(moved.text))),
                    )

    def barriers_after_init(self) -> Iterator[TitledPatch]:
        gate = self._timeline.gate(self._second)
        if (
            gate
            and gate.buffer is not None
            and self._second.misuse in (Misuse.NOT_OPEN, Misuse.UNORDERED_OPEN)
        ):
            opens = self._operations(lambda each: isinstance(each, s.Open))
            is_shared = self._context.lowered.kernel.cluster > 1 and gate.owner != self._second.thread.block
            name, barrier, uniformity = self._barrier(is_shared)
            for site in opens[-1:]:
                for patch in self._after(_outside_loops(self._uniform(site, uniformity)), barrier):
                    yield f"Insert {name}", patch

    def opening_barriers(self) -> Iterator[TitledPatch]:
        _, barrier, uniformity = self._barrier(of_cluster=True)
        places = _outside_loops(self._uniform(self._second.site, uniformity))
        for patch in self._before(places, barrier):
            yield "Insert cluster barrier", patch

    def before_exit(self) -> Iterator[TitledPatch]:
        """At the end of the kernel, or else just after the use."""
        _, barrier, uniformity = self._barrier(of_cluster=True)
        is_own = self._timeline.host(self._second) == self._second.thread.block
        title, snippet = (
            ("Insert wait", self._wait(self._later)) if is_own else ("Insert cluster barrier", barrier)
        )
        places = _outside_loops(self._uniform(self._second.site, uniformity))
        for chain in (_last_statements(places), places) if snippet else ():
            for patch in self._after(chain, snippet or barrier):
                yield title, patch

    def grid_waits(self) -> Iterator[TitledPatch]:
        places = _outside_loops(self._uniform(self._second.site, self._context.uniformity))
        for patch in self._before(places, self._instructions("griddepcontrol.wait")):
            yield "Insert wait for the previous grid", patch

    def _fewer_pending(self) -> Iterator[TitledPatch]:
        """If the wait's number is written out, at the call or in the instruction."""
        timeline, queue = self._timeline, self._timeline.queue(self._first)
        drain = latest_drain(timeline, self._earlier)
        wait = None if drain is None else timeline.operation(timeline.events[drain])
        if drain is None or queue is None or not isinstance(wait, s.Drain):
            return
        enough = timeline.commits(drain, queue) - timeline.commits(self._earlier, queue) - 1
        number = re.compile(rf"(?<![\w.$]){wait.pending}(?![\w.])")
        for frame in self._context.frames(self._site(drain)) if 0 <= enough < wait.pending else ():
            if len(spans := matches(self._context, frame, number)) == 1:
                yield (
                    f"Leave {enough} in flight instead of {wait.pending}",
                    Patch((Edit(spans[0], str(enough)),)),
                )

    def _waits_with_barriers(self, wait: _Snippet) -> Iterator[TitledPatch]:
        name, barrier, uniformity = self._barrier(of_cluster=False)
        for patch in self._between(_joined(wait, barrier), uniformity):
            yield f"Insert wait and {name}", patch

    def _wait(self, issue: int) -> _Snippet | None:
        """For everything in the queue of this access. One that ends at an mbarrier has no such wait."""
        event = self._witness.events[issue]
        match self._timeline.queue(event):
            case s.Queue.COPIES:
                return self._instructions("cp.async.wait_all")
            case s.Queue.BULK_STORES:
                commit, wait = "cp.async.bulk.commit_group", "cp.async.bulk.wait_group"
                wait += ".read 0" if event.act is Act.LOAD else " 0"
                queue = s.Queue.BULK_STORES
            case s.Queue.MATRIX if self._context.lowered.origins[event.site].is_on_tensor_memory:
                return self._instructions(
                    f"tcgen05.wait::{'ld' if event.act is Act.LOAD else 'st'}.sync.aligned"
                )
            case s.Queue.MATRIX:
                commit, wait = "wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned 0"
                queue = s.Queue.MATRIX
            case _:
                return None
        commits = self._operations(lambda each: each == s.Commit(queue))
        return self._instructions(*[commit] * (not any(site > event.site for site in commits)), wait)

    def _proxy_fence(self, issue: int) -> _Snippet:
        access = self._timeline.access(self._witness.events[issue])
        assert access is not None
        buffer = self._context.lowered.kernel.buffers[access.buffer]
        space = (
            "shared::cluster" if buffer.share else "shared::cta" if buffer.space is Space.SHARED else "global"
        )
        return self._instructions(f"fence.proxy.async.{space}")

    def _barrier(self, of_cluster: bool) -> tuple[str, _Snippet, Uniformity]:
        """With what tells the branches that not all of its threads take."""
        if not of_cluster:
            return "block barrier", SnippetWriter.block_barrier, self._context.uniformity
        uniformity = Uniformity(self._context.lowered.kernel, INDEX_GEOMETRIES)
        return "cluster barrier", self._instructions(*_CLUSTER_BARRIER), uniformity

    def _instructions(self, *wanted: str) -> _Snippet:
        return lambda writer: self._helpers.get(wanted) or writer.instructions(*wanted)

    @cached_property
    def _helpers(self) -> dict[tuple[str, ...], str]:
        """The kernel's own calls without arguments, by the instructions that they stand for."""
        context, emitted = self._context, dict[SyntaxNode, dict[str, None]]()
        for site, stmt in context.statements.items():
            if not isinstance(stmt, s.If | s.Loop) and (chain := self._chain(site)):
                emitted.setdefault(chain[-1], {})[context.lowered.origins[site].ptx] = None
        calls = (each for each in emitted.items() if re.fullmatch(r"[\w:]+\(\);", each[0].text))
        return {tuple(instructions): statement.text for statement, instructions in calls}

    @cached_property
    def _clusters(self) -> set[int]:
        size = self._context.lowered.kernel.cluster
        return {event.thread.block // size for event in (self._first, self._second)}

    def _operations(self, such: Callable[[s.AsyncOperation], bool]) -> list[int]:
        statements = self._context.statements.items()
        return [site for site, stmt in statements if isinstance(stmt, s.Operate) and such(stmt.operation)]

    def _site(self, position: int) -> int:
        return self._witness.events[position].site

    def _chain(self, site: int) -> list[SyntaxNode]:
        """The statements of the kernel's own body that lead to a site."""
        context = self._context
        frames = kernel_frames(context.compiled, context.frames(site))
        return [each for frame in frames for each in context.node(frame).statements()][::-1]

    def _uniform(self, site: int, uniformity: Uniformity) -> list[SyntaxNode]:
        branches = uniformity.dividers(site)
        divided = [each.span for branch in branches for each in constructs(self._context, branch)]
        return uniform_part(self._chain(site), divided)

    def _between(self, snippet: _Snippet, uniformity: Uniformity) -> Iterator[Patch]:
        dividers = [
            branch for each in (self._first, self._second) for branch in uniformity.dividers(each.site)
        ]
        return barrier_patches(self._context, self._witness, dividers, snippet)

    def _before(self, chain: list[SyntaxNode], snippet: _Snippet) -> Iterator[Patch]:
        """At its innermost statement, if it has one."""
        for statement in chain[-1:]:
            writer = self._context.writer(statement)
            yield writer.patch(*statement.preceded_by(snippet(writer)))

    def _after(self, chain: list[SyntaxNode], snippet: _Snippet) -> Iterator[Patch]:
        """At its innermost statement that another can follow."""
        for statement in [each for each in chain if not each.is_value][-1:]:
            writer = self._context.writer(statement)
            yield writer.patch(*statement.followed_by(snippet(writer)))


def _joined(first: _Snippet, second: _Snippet) -> _Snippet:
    return lambda writer: f"{first(writer)}{writer.place.gap}{second(writer)}"


def _outside_loops(chain: list[SyntaxNode]) -> list[SyntaxNode]:
    """As far as each statement runs once."""
    inside = (at for at, each in enumerate(chain) if each.parent and each.parent.around(*LOOPS))
    return chain[: next(inside, None)]


def _last_statements(chain: list[SyntaxNode]) -> list[SyntaxNode]:
    """Those that end the kernel, as deep as the chain lies within them."""
    found = []
    for statement in chain:
        found.append(statement.parent.children[-1] if statement.parent else statement)
        if found[-1] != statement or not statement.text.startswith("unsafe"):
            break
    return found


def _is_proxy_fence(operation: s.AsyncOperation) -> bool:
    return isinstance(operation, s.ProxyFence)
