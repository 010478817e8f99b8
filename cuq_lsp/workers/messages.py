"""The messages between a supervisor and its worker. A worker handles one request at a time."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from cuq_lsp.analysis.checkpoint import Checkpoint, Task
from cuq_lsp.analysis.selection import Selection
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.base.budget import Limits
from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import KernelReport, UnitReport

if TYPE_CHECKING:
    from cuq_lsp.rust import Unit


@dataclass(frozen=True)
class Options:
    """The first message to a worker."""

    settings: Settings
    warm_up: bool  # start Coq and load the parser before any request needs them


@dataclass(frozen=True)
class Check:
    """Its result says whether the report did without Coq, so that it is worth another check."""

    unit: "Unit"
    afresh: bool = False  # reuse no report of an earlier check
    early: bool = False  # do without Coq while its theory is being built
    selection: Selection | None = None  # in place of the settings'
    finished: Checkpoint | None = None  # what other workers found


@dataclass(frozen=True)
class ShowKernel:
    unit: "Unit"
    name: str


@dataclass(frozen=True)
class Export:
    unit: "Unit"
    name: str
    folder: Path


@dataclass(frozen=True)
class Theorems:
    unit: "Unit"


Request = Check | ShowKernel | Export | Theorems


@dataclass(frozen=True)
class Start:
    request: Request
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class Interrupt:
    """Asks the worker to abandon its latest request."""


@dataclass(frozen=True)
class Cursor:
    """Tells the worker where the user is, at any time."""

    line: Span


@dataclass(frozen=True)
class Enforce:
    """Asks the supervisor to hold the worker to these limits from now on."""

    task: Task | None  # None for work on the whole unit
    limits: Limits


@dataclass(frozen=True)
class Activity:
    text: str


@dataclass(frozen=True)
class Revision:
    """A report without the kernels that the previous one had too, which keeps a large crate linear."""

    rest: UnitReport
    kernels: tuple[KernelReport | None, ...]

    @staticmethod
    def between(old: UnitReport, new: UnitReport) -> "Revision":
        kernels = tuple(
            None if position < len(old.kernels) and kernel is old.kernels[position] else kernel
            for position, kernel in enumerate(new.kernels)
        )
        return Revision(replace(new, kernels=(), sources=dict(new.sources)), kernels)

    def applied_to(self, old: UnitReport) -> UnitReport:
        kernels = (kernel or old.kernels[position] for position, kernel in enumerate(self.kernels))
        return replace(self.rest, kernels=tuple(kernels))


@dataclass(frozen=True)
class Done:
    result: Any


@dataclass(frozen=True)
class Interrupted:
    pass


@dataclass(frozen=True)
class Failed:
    reason: str


Outcome = Done | Interrupted | Failed


def send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    stream.flush()


def receive(stream: IO[bytes]) -> Iterator[Any]:
    """Each message, until the other side closes the pipe or dies in the middle of one."""
    while True:
        try:
            yield pickle.load(stream)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            return
