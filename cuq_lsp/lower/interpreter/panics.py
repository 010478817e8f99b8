"""A panic stops its thread, after the crate's panic handler has done whatever others could notice."""

from typing import NoReturn

from cuq_lsp.kernel.origin import CHECKED_INDEX, UNCHECKED_INDEX
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.lower.errors import Stopped, Unmodelled
from cuq_lsp.lower.interpreter.atomics import check_orderings
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.storage.extents import offer_index
from cuq_lsp.lower.values.model import Int, Opaque

_CHECKS_ORDERINGS = {
    "atomic_load": "load",
    "atomic_store": "store",
    "atomic_compare_exchange": "compare_exchange",
    "atomic_compare_exchange_weak": "compare_exchange",
    "fence": "fence",
    "compiler_fence": "fence",
}


def panic(machine: Machine, what: str = "panic") -> NoReturn:
    _blame_orderings(machine)
    if not runs_handler(machine):
        machine.out.stop(Because.PANIC, what)
    handler = machine.program.panic_handler
    instance = machine.program.instances.of(handler) if handler else None
    if instance is None:
        raise Unmodelled("the panic handler of another crate, which does more than stop")
    machine.enter(machine, instance, [Opaque("the message of a panic")])
    raise Stopped


def panic_unless(machine: Machine, holds: Int, what: str) -> None:
    if not runs_handler(machine):
        machine.out.assume(holds, Because.PANIC, what)
        return
    if what in (CHECKED_INDEX, UNCHECKED_INDEX):
        offer_index(machine.out, holds, what)
    passed, failed = machine.out.branch(holds)
    if failed:
        machine.attempt(failed, lambda: panic(machine, what))
    if passed is None:
        raise Stopped
    machine.out.point = passed


def runs_handler(machine: Machine) -> bool:
    """A panic within the handler would only run it again."""
    handler = machine.program.panic_handler
    is_inside = handler is not None and any(frame.instance.function is handler for frame in machine.frames)
    return machine.program.panics_have_effects and not is_inside and not machine.evaluating_constant


def _blame_orderings(machine: Machine) -> None:
    callee = next((each.callee for each in machine.position.calls() if "sync::atomic::" in each.callee), "")
    operation = _CHECKS_ORDERINGS.get(callee.partition("::<")[0].rpartition("::")[2])
    uses = machine.out.point.orderings
    count = 2 if operation == "compare_exchange" else 1
    if operation and len(uses) >= count and all(use.name for use in uses[-count:]):
        check_orderings(machine, operation, uses[-count:])
