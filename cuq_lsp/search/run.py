"""Runs a whole launch once, in one fair schedule."""

from dataclasses import dataclass
from math import prod

from cuq_lsp.kernel.program import Kernel, Launch, Thread
from cuq_lsp.search.machine.points import Stop
from cuq_lsp.search.machine.poison import shadow
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.threads import Machine, RunOptions
from cuq_lsp.search.schedules.schedule import DefaultPolicy, Schedule, execute
from cuq_lsp.search.witness import Event, Witness


@dataclass(frozen=True)
class Run:
    events: tuple[Event, ...]
    witness: Witness | None  # of the first violation, after which the run went on
    stopped: dict[Thread, Stop]  # the threads that ended without returning
    _machine: Machine

    def read(self, buffer: int, offset: int, width: int = 4, block: int = 0) -> int:
        """The unsigned value that memory holds at the end."""
        place = next(runner for runner in self._machine.runners if runner.block == block).places[buffer]
        return int.from_bytes(bytes(shadow(place.byte(at)) for at in range(offset, offset + width)), "little")


def run(kernel: Kernel, launch: Launch, most_iterations: int = 1_000_000) -> Run:
    """Neither the launch nor its arguments are checked against `kernel.requires`."""
    program = Program(kernel)
    trial = Trial(launch, most_threads=prod(launch.grid) * prod(launch.block))
    schedule = Schedule(DefaultPolicy(skips_spins=False))
    execution = execute(program, trial, RunOptions(most_iterations=most_iterations), schedule)
    witness = execution.witness(launch)
    if witness is not None:
        execution = execute(
            program, trial, RunOptions(counts=lambda *_: False, most_iterations=most_iterations), schedule
        )
    stopped = {runner.thread: runner.halt.stop for runner in execution.machine.runners if runner.halt}
    return Run(execution.events, witness, stopped, execution.machine)
