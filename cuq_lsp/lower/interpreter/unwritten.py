"""The locals that may be read before they are written: those that hold a `MaybeUninit` of the user's.

In registers such a read gives whatever another path wrote, so only in memory can it be seen.
"""

from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.program import builtin_types
from cuq_lsp.lower.program.libraries import CORE
from cuq_lsp.mir.body import TEMPORARY
from cuq_lsp.mir.types import LOCAL

_NAME = "MaybeUninit"
_IN_CORE = "library/core/"


def note_unwritten_locals(machine: Machine) -> None:
    """Of the frame just entered. A temporary that only fills a variable is left to that variable."""
    frame, retry = machine.frame, machine.retry
    body, crate = frame.instance.body, frame.instance.crate
    sources = machine.program.compiled.sources.values() if crate == LOCAL else ()
    if (
        crate == CORE
        or machine.evaluating_constant
        or not any(_NAME in text for text in (body.printed, *sources))
    ):
        return
    own = {local: frame.type_of(local) for local in body.locals if _IN_CORE not in body.local_file(local)}
    parts_of = {kind: list(machine.types.own_maybe_uninit(kind)) for kind in dict.fromkeys(own.values())}
    held = {local: parts_of[kind] for local, kind in own.items() if parts_of[kind]}
    named = {local for local in held if body.local_name(local) != TEMPORARY}
    within = {
        part
        for local, parts in held.items()
        for part in parts
        if local in named or part != frame.type_of(local)
    }
    for local, parts in held.items():
        is_alone = (
            len(parts) == 1 and builtin_types.is_maybe_uninit(frame.type_of(local)) and parts[0] not in within
        )
        if local in named or is_alone:
            retry.unwritten.add((frame.number, local))
            retry.spilled.update([(frame.number, local)] if retry.shows_unwritten else ())
