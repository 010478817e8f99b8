"""Reachability in a graph that is given by a successor function."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def reachable(starts: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """Breadth first, each node once and the starts first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found
