"""What a search is asked, and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.kernel.program import Extent, Launch, Thread
from cuq_lsp.search.machine.contents import Filling
from cuq_lsp.search.witness import Event, Witness


class Effort(Enum):
    BRIEF = "brief"  # the first few runs, in which most faults show
    QUICK = "quick"  # small natural launches, without the solver
    THOROUGH = "thorough"  # more of those, then launches and inputs from the solver


@dataclass(frozen=True)
class Hint:
    """A launch worth trying, such as a model of a failed proof goal. It need not be valid."""

    launch: Launch
    threads: tuple[Thread, ...] = ()
    # For a thread and the site of a global load, a value that the cell it reads should start with.
    loaded: Mapping[tuple[Thread, int], int] = field(default_factory=dict)
    patterns: Filling = field(default_factory=dict)  # under the launch's memory


@dataclass(frozen=True)
class Ignore:
    """Violations to look past: those at one of `sites`, or between the two sites of one of `pairs`."""

    sites: frozenset[int] = frozenset()
    pairs: frozenset[tuple[int, int]] = frozenset()

    def covers(self, first: int, second: int) -> bool:
        return (
            first in self.sites
            or second in self.sites
            or (first, second) in self.pairs
            or (second, first) in self.pairs
        )


# Says whether a race counts, given the events so far and the positions of its two accesses.
Filter = Callable[[tuple[Event, ...], tuple[int, int]], bool]


class Need(Enum):
    """Why a violation is only a warning."""

    RELATION = "relation"  # between arguments
    CONTENTS = "contents"  # of a buffer, such as a repeated index
    LAUNCH = "launch"  # a shape that the kernel does not declare
    SAME_VALUE = "same value"  # both accesses write, and write the same


@dataclass(frozen=True)
class Condition:
    """What a violation needs. The search found none without it, which is not a proof."""

    need: Need
    # Over arguments and block and grid sizes: true of the witness, where the search can name it.
    holds: Expr | None = None
    # A precondition under which the search found no such violation.
    requires: Expr | None = None
    # For LAUNCH, a block or grid with which the search found no such violation.
    block: Extent | None = None
    grid: Extent | None = None
    # For CONTENTS, the buffer whose contents matter.
    buffer: int | None = None


@dataclass(frozen=True)
class Found:
    """A violation: an error if `condition` is None, else a warning."""

    witness: Witness
    condition: Condition | None = None


@dataclass(frozen=True)
class Explored:
    """No violation in the executions that `bound` describes, in words."""

    bound: str
    unreached: tuple[int, ...] = ()  # the sites of accesses that could race and never ran


@dataclass(frozen=True)
class Inconclusive:
    """No violation was found, but the executions explored say too little."""

    reason: str
    site: int | None = None


Outcome = Found | Explored | Inconclusive
