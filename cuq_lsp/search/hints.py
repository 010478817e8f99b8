"""Turns a suggested launch into trials."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from cuq_lsp.kernel.program import Initially, Launch, Space
from cuq_lsp.kernel.stmt import Load, Update
from cuq_lsp.search.codegen import Detail
from cuq_lsp.search.contents import ZEROES
from cuq_lsp.search.machine import Rules
from cuq_lsp.search.outcome import Hint
from cuq_lsp.search.program import Program, Trial, launched
from cuq_lsp.search.requirements import Requirements
from cuq_lsp.search.schedule import Schedule, execute
from cuq_lsp.search.trials import RISING, Trials

_STEPS_TO_FIND_A_LOAD = 20_000
_MOST_PLANTINGS = 4
_LARGEST_WHOLE_LAUNCH = 2048


def hinted(
    hint: Hint, program: Program, trials: Trials, requirements: Requirements, rules: Rules
) -> Iterator[Trial]:
    facts = program.facts
    memory = tuple(cell for cell in hint.launch.memory if _is_input(program, cell.buffer))
    arguments = (*hint.launch.arguments, *trials.usual_arguments[len(hint.launch.arguments) :])
    launch = requirements.fit(
        replace(hint.launch, arguments=arguments[: len(facts.kernel.params)], memory=memory)
    )
    if launch is None:
        return
    focus = launched(hint.threads, launch)
    trial = _planted(hint, program, Trial(launch, {}, focus), rules)
    yield trial
    if trials.steering_buffers:
        yield replace(trial, patterns=trials.filled_with(RISING))
        # The solver does not follow floats, nor values that pass through other threads.
        plain = requirements.fit(_with_usual_floats(replace(launch, memory=()), program, trials))
        if plain is not None and plain != trial.launch:
            yield from (Trial(plain, trials.filled_with(pattern), focus) for pattern in (RISING, ZEROES))
    if focus and facts.has_schedules and prod(launch.grid) * prod(launch.block) <= _LARGEST_WHOLE_LAUNCH:
        yield replace(trial, focus=())


def _planted(hint: Hint, program: Program, trial: Trial, rules: Rules) -> Trial:
    """Puts each hinted value where its load reads. One value may move the address of the next."""
    rules = replace(rules, detail=Detail.EXACT, counts=lambda *_: False, most_steps=_STEPS_TO_FIND_A_LOAD)
    for _ in range(min(len(hint.loaded), _MOST_PLANTINGS)):
        wanted, cells = dict(hint.loaded), []
        for event in execute(program, trial, rules, Schedule()).events:
            value = wanted.pop((event.thread, event.site), None)
            stmt = program.facts.sites.get(event.site)
            if (
                value is not None
                and isinstance(stmt, Load | Update)
                and _is_input(program, stmt.access.buffer)
            ):
                width = stmt.access.width
                cells.append(Initially(stmt.access.buffer, event.offset, width, value % (1 << 8 * width)))
        fresh = tuple(cell for cell in cells if cell not in trial.launch.memory)
        if not fresh:
            break
        trial = replace(trial, launch=replace(trial.launch, memory=(*trial.launch.memory, *fresh)))
    return trial


def _is_input(program: Program, buffer: int) -> bool:
    """Flags, locks and counters start at 0, or as the kernel requires."""
    buffers = program.facts.kernel.buffers
    return (
        buffer < len(buffers)
        and buffers[buffer].space is Space.GLOBAL
        and buffer not in program.facts.synchronising
    )


def _with_usual_floats(launch: Launch, program: Program, trials: Trials) -> Launch:
    choices = zip(program.facts.kernel.params, trials.usual_arguments, launch.arguments, strict=True)
    return replace(
        launch, arguments=tuple(usual if each.is_float else given for each, usual, given in choices)
    )
