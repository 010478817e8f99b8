"""Finds the fewest paths that reach what is wanted, in each sampled case where some path does."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cuq_lsp.prove.asynchronous.streams import is_deferred
from cuq_lsp.prove.asynchronous.walking import TARGET_BLOCK, TARGET_RANK, Event, Path, Values, Walker


class Case(NamedTuple):
    """From `start`, a path must end at an event of which `ends_well` holds."""

    start: Event
    values: Values
    ends_well: Callable[[Event], bool]


class Cover:
    """Each path ends with one of the `endings`. A series is given up at so many `misses` in a row."""

    def __init__(
        self,
        walker: Walker,
        endings: Sequence[Path],
        all_series: Iterable[Iterable[Case]],
        causal: bool = False,
        fences: int | None = None,
        misses: int = 1,
    ) -> None:
        self._walker, self._endings, self._causal, self._fences = walker, endings, causal, fences
        self.paths: list[Path] = []
        self.covered: list[Case] = []
        for series in all_series:
            left = misses
            for case in series:
                if self._serve(case):
                    self.covered.append(case)
                    left = misses
                elif not (left := left - 1):
                    break
        for path in list(self.paths):
            others = [each for each in self.paths if each is not path]
            if all(self._is_served(case, others) for case in self.covered):
                self.paths = others

    def _serve(self, case: Case) -> bool:
        if self._is_served(case, self.paths[::-1]):
            return True
        path = self._path_for(case)
        self.paths += [] if path is None else [path]
        return path is not None

    def _is_served(self, case: Case, paths: Sequence[Path]) -> bool:
        ends = (self._walker.follow(case.start, path, case.values, self._causal) for path in paths)
        return any(end and case.ends_well(end) for end in ends)

    def _path_for(self, case: Case) -> Path | None:
        target = case.values[TARGET_BLOCK], case.values[TARGET_RANK]
        for path, event in self._walker.reachable(case.start, *target, self._causal, self._fences):
            is_stuck = self._causal and is_deferred(event.step.statement) and bool(path)
            for ending in (each for each in self._endings if not (is_stuck and each)):
                end = self._walker.follow(event, ending, case.values, self._causal)
                if end and case.ends_well(end) and self._is_served(case, [path + ending]):
                    return path + ending
        return None
