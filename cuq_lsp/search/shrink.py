"""Makes a violation's launch and inputs as small and natural as they can be."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod

from cuq_lsp.kernel.evaluate import Leaf
from cuq_lsp.kernel.expr import BLOCK, GRID, Param
from cuq_lsp.kernel.program import Extent, Launch, Thread, coordinates
from cuq_lsp.search.launches.requirements import values_of
from cuq_lsp.search.machine.contents import ZEROES, Pattern
from cuq_lsp.search.machine.program import Trial
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.explorer import Hit
from cuq_lsp.search.schedules.trial_search import StepBudget

_STEPS = 60_000
_LEAST_PER_ATTEMPT = 2_000
_LEAST_ATTEMPTS = 6
_TOO_LONG = 100_000  # steps of a run that is not worth repeating
_TOO_LONG_AFTER_A_SLICE = 10_000  # its launch has been shrunk there already
_PLAIN_PATTERNS = (ZEROES, Pattern((1,)), Pattern((2,)), Pattern((1, 0)))
_SMALL_BLOCKS = (2, 4, 8, 64)


def shrink(problem: SearchProblem, hit: Hit) -> Hit:
    """Any violation that the problem counts will do in place of this one."""
    shrinker = _Shrinker(problem, hit)
    shrinker.set(problem.requirements.lengths_for(values_of(hit.trial.launch)))
    for index, usual in enumerate(problem.inputs.usual_arguments):
        if index not in problem.inputs.sizes:
            shrinker.set({Param(index): usual})
    arguments = [Param(index) for index in problem.inputs.sizes]
    shrinker.simplify_memory()
    shrinker.move_to_the_front()
    shrinker.scale_down(arguments)
    for leaves in (GRID, arguments, BLOCK, arguments, GRID):
        for leaf in leaves:
            shrinker.lower(leaf)
    return shrinker.hit


class _Shrinker:
    def __init__(self, problem: SearchProblem, hit: Hit) -> None:
        self.hit = hit
        self._problem = problem
        self._requirements = problem.requirements
        too_long = _TOO_LONG if hit.trial.suspected is None else _TOO_LONG_AFTER_A_SLICE
        self._left = 0 if hit.steps > too_long else max(_STEPS, _LEAST_ATTEMPTS * hit.steps)
        self._failed: set[Launch] = set()

    def set(self, changes: Mapping[Leaf, int]) -> bool:
        trial = self.hit.trial
        launch = self._requirements.moved(trial.launch, changes)
        if launch == trial.launch or launch in self._failed or not self._requirements.admits(launch):
            return False
        moved = replace(trial, launch=launch, focus=tuple(_relocated(self._focus(), trial.launch, launch)))
        before = values_of(trial.launch)
        changed = (leaf for leaf, value in values_of(launch).items() if value != before[leaf])
        if any(leaf in self._problem.facts.needed.values or not isinstance(leaf, Param) for leaf in changed):
            self._failed.add(launch)
            return self._attempt(moved)
        self.hit = replace(self.hit, trial=replace(trial, launch=launch))
        return True

    def move_to_the_front(self) -> None:
        """The solver's two threads may lie anywhere in the grid."""
        trial = self.hit.trial
        size = prod(trial.launch.block)
        first, second = sorted(self.hit.threads)
        distance = (second.block - first.block) * size + second.rank - first.rank
        moves = (
            (Thread(0, first.rank), Thread(min(1, second.block - first.block), second.rank)),
            (Thread(0, 0), Thread(*divmod(distance, size))),
            (Thread(0, first.rank), Thread(second.block - first.block, second.rank)),
        )
        for focus in moves if trial.focus else ():
            if focus == (first, second) or self._attempt(replace(trial, focus=focus)):
                return

    def scale_down(self, arguments: list[Param]) -> None:
        """Sizes often have to keep their proportion to the block."""
        values = values_of(self.hit.trial.launch)
        width = values[BLOCK[0]]
        for smaller in (size for size in _SMALL_BLOCKS if 4 * size <= width):
            scaled: dict[Leaf, int] = {each: -(-values[each] * smaller // width) for each in arguments}
            if self.set(scaled | {BLOCK[0]: smaller}):
                return

    def lower(self, leaf: Leaf) -> None:
        """Assumes that what fails with one value fails with any smaller. Zero and below are not natural."""
        if leaf in self._requirements.pinned:
            return
        failing, working = 0, values_of(self.hit.trial.launch)[leaf]
        likely = self._likely_threshold(leaf)
        for value in (1, 2, likely - 1, likely):
            if failing < value and (value < working or working < 1):
                failing, working = (failing, value) if self.set({leaf: value}) else (value, working)
        while working - failing > 1 and self._left > 0:
            # The threshold is more often near the bottom than in the middle.
            middle = min((failing + working) // 2, max(2 * failing, working // 8))
            failing, working = (failing, middle) if self.set({leaf: middle}) else (middle, working)

    def simplify_memory(self) -> None:
        """Gives each buffer the plainest contents that will do."""
        trial = self.hit.trial
        for buffer in sorted({*trial.patterns, *(cell.buffer for cell in trial.launch.memory)}):
            trial = self.hit.trial
            memory = tuple(cell for cell in trial.launch.memory if cell.buffer != buffer)
            launch = replace(trial.launch, memory=memory)
            for pattern in _PLAIN_PATTERNS:
                plainer = replace(trial, launch=launch, patterns={**trial.patterns, buffer: pattern})
                if plainer == trial or self._attempt(plainer):
                    break

    def _focus(self) -> tuple[Thread, ...]:
        """Without atomics to wait on, only the two threads and those that they meet matter."""
        trial = self.hit.trial
        is_large = prod(trial.launch.grid) * prod(trial.launch.block) > 64
        if trial.focus or (
            is_large and not self._problem.facts.has_schedules and self.hit.steps > _LEAST_PER_ATTEMPT
        ):
            return tuple({*trial.focus, *self.hit.threads})
        return ()

    def _likely_threshold(self, leaf: Leaf) -> int:
        """One more than a block, for an argument; for a size, just enough to hold both threads."""
        launch = self.hit.trial.launch
        if isinstance(leaf, Param):
            return launch.block[0] + 1
        axis = (*BLOCK, *GRID).index(leaf) % 3
        if leaf in BLOCK:
            return 1 + max(coordinates(thread.rank, launch.block)[axis] for thread in self.hit.threads)
        return 1 + max(coordinates(thread.block, launch.grid)[axis] for thread in self.hit.threads)

    def _attempt(self, trial: Trial) -> bool:
        if self._left <= 0:
            return False
        steps = max(_LEAST_PER_ATTEMPT, 2 * self.hit.steps)
        search = self._problem.search()
        hit = search.run([trial], StepBudget(1, steps, steps, stale_reads=steps if self.hit.is_stale else 0))
        self._left -= search.steps
        self.hit = hit or self.hit
        return hit is not None


def _relocated(threads: tuple[Thread, ...], old: Launch, new: Launch) -> Iterator[Thread]:
    """The threads with the same coordinates, or the nearest that there are."""

    def moved(linear: int, before: Extent, after: Extent) -> int:
        at = coordinates(linear, before)
        return sum(min(at[axis], after[axis] - 1) * prod(after[:axis]) for axis in range(3))

    for thread in threads:
        yield Thread(moved(thread.block, old.grid, new.grid), moved(thread.rank, old.block, new.block))
