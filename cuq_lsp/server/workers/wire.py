"""What the server and a worker say to each other. A worker handles one request at a time."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from cuq_lsp.report.findings import KernelReport, UnitReport

if TYPE_CHECKING:
    from cuq_lsp.rust import Unit


@dataclass(frozen=True)
class Check:
    unit: "Unit"


@dataclass(frozen=True)
class ShowKernel:
    unit: "Unit"
    name: str


@dataclass(frozen=True)
class Export:
    unit: "Unit"
    folder: Path


Request = Check | ShowKernel | Export


@dataclass(frozen=True)
class Interrupt:
    """Asks the worker to abandon its latest request."""


@dataclass(frozen=True)
class Heartbeat:
    """The analysis is still looking at its budget, so it is not stuck."""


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
