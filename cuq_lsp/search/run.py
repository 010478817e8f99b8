"""Runs a whole launch once, in one fair schedule."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from cuq_lsp.kernel.program import Kernel, Launch, Thread
from cuq_lsp.kernel.stmt import GateOperation, Operate
from cuq_lsp.kernel.walk import by_site
from cuq_lsp.search.gate_state import Gate
from cuq_lsp.search.machine.points import Stop
from cuq_lsp.search.machine.poison import shadow
from cuq_lsp.search.machine.program import Program, Trial
from cuq_lsp.search.machine.threads import Machine, RunOptions
from cuq_lsp.search.schedules.schedule import DefaultPolicy, Schedule, execute
from cuq_lsp.search.witness import Act, Event, Witness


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


class GateUse(NamedTuple):
    thread: Thread
    site: int
    gate: Gate
    amount: int
    bytes: int
    phase: int  # that it fell in or waited for; -1 for a wait that passes a fresh gate


def gate_history(kernel: Kernel, launch: Launch) -> list[GateUse]:
    """The operations on gates in one run of a whole launch, in the order in which they take effect."""
    sites, history = by_site(kernel.body), []
    for event in run(kernel, launch).events:
        stmt = sites[event.site] if event.act is Act.OPERATE else None
        if isinstance(stmt, Operate) and isinstance(stmt.operation, GateOperation):
            distance, offset, amount, more_bytes = event.operands
            gate = Gate(stmt.operation.buffer, event.thread.block + distance, offset)
            history.append(GateUse(event.thread, event.site, gate, amount, more_bytes, event.phase))
    return history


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
