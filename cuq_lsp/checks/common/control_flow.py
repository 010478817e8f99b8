"""Where a witness's events stand in the source: the round of a loop, and the arm of a branch."""

from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import INDEX_GEOMETRIES
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Thread
from cuq_lsp.kernel.stmt import Meet
from cuq_lsp.kernel.uniformity import Uniformity
from cuq_lsp.kernel.walk import statements
from cuq_lsp.repair.source.node import BRANCHES, LOOPS, SyntaxNode
from cuq_lsp.rust import Compiled
from cuq_lsp.search.witness import Act, Event, Witness

_MAY_SKIP = (*BRANCHES, *LOOPS, "closure_expression")


class Round(NamedTuple):
    loop: Span
    number: int  # from 1


class Choice(NamedTuple):
    """How a thread came into one arm of a branch."""

    head: Span
    text: str  # "t < 16 is true"
    arm: tuple[Span, ...]  # the nodes that lead to it


class ControlFlow:
    """It reads the source, since lowering unrolls some loops and merges branches."""

    def __init__(self, compiled: Compiled, lowered: Lowered, witness: Witness) -> None:
        self._compiled = compiled
        self._lowered = lowered
        self._events = witness.events
        self._paths: dict[tuple[Span, ...], dict[Span, SyntaxNode]] = {}

    def round_of(self, position: int) -> Round | None:
        """In the innermost loop whose every round has a barrier, by which the rounds are counted."""
        event = self._events[position]
        path = self._path_of(event)
        spans = tuple(path)
        for depth, node in reversed(list(enumerate(path.values(), 1))):
            if node.kind in LOOPS and (barrier := self._barrier_of(node, spans[:depth])):
                arrivals = sum(
                    each.act is Act.ARRIVE and tuple(self._path_of(each)) == barrier
                    for each in (self._events[at] for at in self.run_before(position, spans[:depth]))
                )
                number = arrivals + (spans <= barrier)
                return Round(node.span, number) if number else None
        return None

    def parting(self, position: int, other: int) -> Choice | None:
        """The outermost arm that holds one event and not the other, if threads may differ in taking it."""
        path, elsewhere = (self._path_of(self._events[at]) for at in (position, other))
        spans, nodes = tuple(path), list(path.values())
        for depth, branch in enumerate(nodes):
            head = branch.field("condition") or branch.field("value")
            if branch.kind not in BRANCHES or head is None or head.span in path:
                continue
            arm = spans[: depth + (2 if branch.kind == "if_expression" else 3)]
            if tuple(elsewhere)[: len(arm)] != arm and self._varies(head, self._events[position].site):
                return Choice(head.span, _outcome(branch, head, path[arm[-1]]), arm)
        return None

    def run_before(self, position: int, place: tuple[Span, ...]) -> list[int]:
        """The events of the same thread since it last came into this place, latest first."""
        thread = self._events[position].thread
        earlier = (at for at in reversed(self._by_thread[thread]) if at < position)
        return list(
            takewhile(lambda at: tuple(self._path_of(self._events[at]))[: len(place)] == place, earlier)
        )

    def _barrier_of(self, loop: SyntaxNode, place: tuple[Span, ...]) -> tuple[Span, ...] | None:
        for path in self._barriers:
            within = list(path.values())[len(place) :]
            if tuple(path)[: len(place)] == place and not any(node.kind in _MAY_SKIP for node in within):
                return None if loop.within("continue_expression") else tuple(path)
        return None

    def _varies(self, head: SyntaxNode, site: int) -> bool:
        origins = (self._lowered.origins.get(branch.site) for branch in self._uniformity.dividers(site))
        return any(head.span.overlaps(frame) for each in origins if each for frame in each.frames)

    @cached_property
    def _by_thread(self) -> dict[Thread, list[int]]:
        positions: dict[Thread, list[int]] = {}
        for position, event in enumerate(self._events):
            positions.setdefault(event.thread, []).append(position)
        return positions

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self._lowered.kernel, INDEX_GEOMETRIES)

    @cached_property
    def _barriers(self) -> list[dict[Span, SyntaxNode]]:
        meets = (stmt for stmt in statements(self._lowered.kernel.body) if isinstance(stmt, Meet))
        return [self._path_to(meet.site) for meet in meets]

    def _path_of(self, event: Event) -> dict[Span, SyntaxNode]:
        return {} if event.act is Act.RETURN else self._path_to(event.site)

    def _path_to(self, site: int) -> dict[Span, SyntaxNode]:
        """The nodes from the kernel's file down to a site, through each call. Of nested twins, the inner."""
        frames = self._lowered.origins[site].frames
        if frames not in self._paths:
            own = (frame for frame in frames if self._compiled.is_editable(frame.file))
            places = (SyntaxNode.at(self._compiled.index.syntax(frame.file), frame) for frame in own)
            nodes = [node for place in places for node in place.outwards()]
            self._paths[frames] = {node.span: node for node in reversed(nodes)}
        return self._paths[frames]


def _outcome(branch: SyntaxNode, head: SyntaxNode, arm: SyntaxNode) -> str:
    if pattern := arm.field("pattern") if branch.kind == "match_expression" else None:
        text = f"{head.text} matches {pattern.text}"
    else:
        text = f"{head.text} is {'false' if arm.kind == 'else_clause' else 'true'}"
    return " ".join(text.split())
