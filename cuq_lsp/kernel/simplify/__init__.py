"""Rewrites a freshly lowered kernel into the small, regular form that searches and proofs work on.

Trusted: on every launch that `Kernel.requires` allows, each thread keeps its shared and global
accesses, fences and meetings, with the same values. It stops where it did, so an `Assume` goes only
if it cannot fail or another includes it.
"""

from dataclasses import replace

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.intervals import Range
from cuq_lsp.kernel.origin import TRY_WAIT, Lowered
from cuq_lsp.kernel.simplify.attempts import with_chosen_attempts
from cuq_lsp.kernel.simplify.barriers import join_unaligned_barriers
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.control import tidy
from cuq_lsp.kernel.simplify.dead import prune
from cuq_lsp.kernel.simplify.launch import launch_bounds
from cuq_lsp.kernel.simplify.low_bits import without_idle_wraps
from cuq_lsp.kernel.simplify.numbering import renumbered
from cuq_lsp.kernel.simplify.pipelines import (
    with_acquiring_waits,
    with_joined_arrivals,
    with_releasing_arrivals,
    without_idle_shuffles,
)
from cuq_lsp.kernel.simplify.private import promote
from cuq_lsp.kernel.simplify.propagate import Propagation
from cuq_lsp.kernel.simplify.retries import without_retries
from cuq_lsp.kernel.simplify.unroll import Unroller
from cuq_lsp.kernel.walk import assigned

_MOST_ROUNDS = 9


def simplify(lowered: Lowered, budget: Budget | None = None) -> Lowered:
    """Arguments and buffers keep their numbers. Every statement gets a site of its own."""
    kernel = lowered.kernel
    body, bounds, unroller = kernel.body, launch_bounds(kernel), Unroller(kernel.buffers)
    launch_ranges = dict(bounds.always)  # propagation adds those of its registers
    ranges: dict[int, Range] = {}
    attempts = {site for site, origin in lowered.origins.items() if origin.operation == TRY_WAIT}
    for _ in range(_MOST_ROUNDS):
        propagation = Propagation(promote(body, kernel.buffers), bounds, ranges, unroller, budget)
        rebuilt = prune(propagation.run(), kernel.buffers)
        before = body, ranges
        body = without_retries(tidy(rebuilt), attempts, KnownBounds(launch_ranges))
        body = with_joined_arrivals(without_idle_shuffles(body, kernel))
        body = with_releasing_arrivals(with_acquiring_waits(body))
        surviving = assigned(body)
        ranges = {key: found for key, found in propagation.loop_ranges.items() if key in surviving}
        if (body, ranges) == before:
            break
    body = with_chosen_attempts(body, attempts, KnownBounds(launch_ranges))
    return join_unaligned_barriers(
        renumbered(replace(lowered, kernel=replace(kernel, body=without_idle_wraps(body))))
    )
