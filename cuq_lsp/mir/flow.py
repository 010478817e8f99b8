"""The shape of a control-flow graph: an order for its blocks, its loops, and which locals are live."""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from cuq_lsp.mir.body import Body
from cuq_lsp.mir.syntax import MirError

_N = TypeVar("_N", bound=Hashable)


class Graph(Generic[_N]):
    """The part of a reducible graph that its entry reaches."""

    def __init__(self, entry: _N, successors: Callable[[_N], Iterable[_N]]) -> None:
        self.successors: dict[_N, list[_N]] = {}
        self.order = self._reverse_postorder(entry, successors)
        self.position = {node: position for position, node in enumerate(self.order)}
        self.predecessors: dict[_N, list[_N]] = defaultdict(list)
        for node in self.order:
            for successor in self.successors[node]:
                self.predecessors[successor].append(node)
        # By header, outer loops first.
        self.loops = {node: members for node in self.order if (members := self._loop(node))}

    def _reverse_postorder(self, entry: _N, successors: Callable[[_N], Iterable[_N]]) -> list[_N]:
        finished = []
        self.successors[entry] = list(successors(entry))
        stack = [(entry, iter(self.successors[entry]))]
        while stack:
            node, rest = stack[-1]
            following = next((each for each in rest if each not in self.successors), None)
            if following is None:
                finished.append(node)
                stack.pop()
            else:
                self.successors[following] = list(successors(following))
                stack.append((following, iter(self.successors[following])))
        return finished[::-1]

    def _loop(self, header: _N) -> set[_N]:
        start = self.position[header]
        pending = [node for node in self.predecessors[header] if self.position[node] >= start]
        members = {header} if pending else set()
        while pending:
            node = pending.pop()
            if self.position[node] < start:
                raise MirError("a loop has more than one entry")
            if node not in members:
                members.add(node)
                pending += self.predecessors[node]
        return members


@dataclass
class Region:
    """A loop, or a whole body. Each step comes after all that lead to it from within."""

    header: int
    steps: list["int | Region"] = field(default_factory=list)


@dataclass(frozen=True)
class ControlFlow:
    region: Region
    live: dict[int, int]  # a bit set of the locals live on entry to each block


@functools.lru_cache(maxsize=16)
def flow_of(body: Body) -> ControlFlow:
    graph = Graph(0, lambda number: body.block(number).targets.values())
    return ControlFlow(_regions(graph), _liveness(body, graph))


def _regions(graph: Graph[int]) -> Region:
    whole = Region(0)
    innermost: dict[int, Region] = {}
    for node in graph.order:
        if node in graph.loops:
            loop = Region(node)
            innermost.get(node, whole).steps.append(loop)
            innermost.update(dict.fromkeys(graph.loops[node], loop))
        innermost.get(node, whole).steps.append(node)
    return whole


def _liveness(body: Body, graph: Graph[int]) -> dict[int, int]:
    live = dict.fromkeys(graph.order, 0)
    changed = True
    while changed:
        changed = False
        for node in reversed(graph.order):
            read, written = body.block(node).usage
            for successor in graph.successors[node]:
                read |= live[successor] & ~written
            changed |= read != live[node] and bool(graph.loops)
            live[node] = read
    return live
