"""A kernel made ready to run, and one concrete way to run it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import prod
from typing import Any

from cuq_lsp.kernel.program import WARP_SIZE, Kernel, Launch, Thread
from cuq_lsp.search.machine.codegen import Detail, compile_kernel
from cuq_lsp.search.machine.contents import Filling
from cuq_lsp.search.machine.static_facts import StaticFacts

_FEW_BLOCKS = 8
_MOST_THREADS = 16_384  # views take memory that grows with its square


@dataclass(frozen=True)
class Trial:
    """A launch, the patterns under its memory, and the part of it that runs."""

    launch: Launch
    patterns: Filling = field(default_factory=dict)
    # Only these threads and those that they may wait for. If empty, all of the first few blocks.
    focus: tuple[Thread, ...] = ()
    most_threads: int = 2048
    # Only the focus runs, or a few ranks of each block, and meetings wait for no others. No real execution.
    is_thinned: bool = False
    suspected: int | None = None  # the site of a violation that a slice of the kernel has shown in it

    @property
    def ranks(self) -> Sequence[int]:
        """Those that run in each block if there is no focus."""
        size = prod(self.launch.block)
        return sorted({0, 1 % size, min(WARP_SIZE, size - 1), size - 1}) if self.is_thinned else range(size)

    @property
    def blocks(self) -> int:
        """How many run if there is no focus."""
        return min(prod(self.launch.grid), max(_FEW_BLOCKS, self.most_threads // prod(self.launch.block)))

    @property
    def is_whole(self) -> bool:
        return not self.focus and self.blocks == prod(self.launch.grid)

    def widened(self) -> "Trial":
        """Threads that wait for the whole grid need every block to run."""
        return replace(self, most_threads=_MOST_THREADS)


class Program:
    def __init__(self, kernel: Kernel, analyse: Callable[[Kernel], StaticFacts] = StaticFacts) -> None:
        self.facts = analyse(kernel)
        self.units = [use.unit for use in self.facts.uses]
        self._compiled: dict[tuple[Detail, bool], Callable[..., Any]] = {}

    def code(self, detail: Detail, finds_cycles: bool = False) -> Callable[..., Any]:
        if (detail, finds_cycles) not in self._compiled:
            self._compiled[detail, finds_cycles] = compile_kernel(self.facts, detail, finds_cycles)
        return self._compiled[detail, finds_cycles]

    def running_ranks(self, trial: Trial) -> dict[int, Iterable[int]]:
        """The ranks that run in each block that does."""
        size = prod(trial.launch.block)
        if not trial.focus:
            return dict.fromkeys(range(trial.blocks), trial.ranks)
        meetings = [] if trial.is_thinned else self.facts.meetings
        together = size if any(meet.mask is None for meet in meetings) else WARP_SIZE if meetings else 1
        ranks: dict[int, set[int]] = {}
        for thread in sorted(trial.focus):
            first = thread.rank - thread.rank % together
            ranks.setdefault(thread.block, set()).update(range(first, min(first + together, size)))
        return {block: sorted(chosen) for block, chosen in ranks.items()}


def launched(threads: tuple[Thread, ...], launch: Launch) -> tuple[Thread, ...]:
    blocks, ranks = range(prod(launch.grid)), range(prod(launch.block))
    return tuple(thread for thread in threads if thread.block in blocks and thread.rank in ranks)


@lru_cache(maxsize=8)
def prepared(kernel: Kernel) -> Program:
    """One kernel is usually searched several times in a row."""
    return Program(kernel)
