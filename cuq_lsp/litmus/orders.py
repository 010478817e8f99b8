"""Every partial order and every total order of a few events."""

import functools
from collections.abc import Iterator
from itertools import combinations, permutations

from cuq_lsp.litmus.barriers import Edges


def total_orders(events: tuple[int, ...]) -> list[Edges]:
    return [tuple(combinations(order, 2)) for order in permutations(events)]


@functools.lru_cache(maxsize=64)
def partial_orders(events: tuple[int, ...]) -> tuple[Edges, ...]:
    if not events:
        return ((),)
    *others, new = events
    return tuple(
        larger for order in partial_orders(tuple(others)) for larger in _extensions(order, others, new)
    )


def _extensions(order: Edges, others: list[int], new: int) -> Iterator[Edges]:
    subsets = [subset for size in range(len(others) + 1) for subset in combinations(others, size)]
    for below in subsets:
        if all(low in below for low, high in order if high in below):
            for above in subsets:
                closed = all(high in above for low, high in order if low in above)
                if closed and all((low, high) in order for low in below for high in above):
                    yield (*order, *((low, new) for low in below), *((new, high) for high in above))
