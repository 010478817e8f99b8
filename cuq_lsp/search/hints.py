"""Turns launches that a solver suggests into trials: a launch, its memory, and the threads that run."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cuq_lsp.kernel.program import Initially, Launch, Space
from cuq_lsp.kernel.stmt import Load, Update
from cuq_lsp.search.machine.codegen import Detail
from cuq_lsp.search.machine.contents import RISING, ZEROES
from cuq_lsp.search.machine.program import Trial, launched
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.outcome import Hint
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.schedule import Schedule, execute

_STEPS_TO_FIND_A_LOAD = 20_000
_MOST_PLACED_VALUES = 4


def hinted(problem: SearchProblem, hints: Iterable[Hint]) -> Iterator[Trial]:
    for hint in hints:
        if launch := _admitted(problem, hint.launch):
            trial = Trial(launch, hint.patterns, launched(hint.threads, launch))
            yield from _variants(problem, _with_loaded_values(problem, hint, trial))


def _admitted(problem: SearchProblem, launch: Launch) -> Launch | None:
    usual = problem.inputs.usual_arguments
    arguments = (*launch.arguments[: len(usual)], *usual[len(launch.arguments) :])
    memory = tuple(cell for cell in launch.memory if _is_data(problem.facts, cell.buffer))
    return problem.requirements.fit(replace(launch, arguments=arguments, memory=memory))


def _variants(problem: SearchProblem, trial: Trial) -> Iterator[Trial]:
    """A solver follows neither floats nor values that pass through other threads."""
    yield trial
    inputs = problem.inputs
    if inputs.buffers:
        yield replace(trial, patterns=inputs.usual_filling)
        plain = problem.requirements.fit(_with_usual_floats(problem, replace(trial.launch, memory=())))
        if plain is not None and plain != trial.launch:
            yield from (
                Trial(plain, inputs.filled_with(pattern), trial.focus) for pattern in (RISING, ZEROES)
            )
    everyone = replace(trial, focus=())
    if trial.focus and problem.facts.has_schedules and everyone.is_whole:
        yield everyone


def _with_loaded_values(problem: SearchProblem, hint: Hint, trial: Trial) -> Trial:
    """Puts each hinted value where its load reads. One value may move the address of the next."""
    options = replace(
        problem.options, detail=Detail.EXACT, counts=lambda *_: False, most_steps=_STEPS_TO_FIND_A_LOAD
    )
    for _ in range(min(len(hint.loaded), _MOST_PLACED_VALUES)):
        wanted, cells = dict(hint.loaded), []
        for event in execute(problem.program, trial, options, Schedule()).events:
            value = wanted.pop((event.thread, event.site), None)
            stmt = problem.facts.sites.get(event.site)
            if value is not None and isinstance(stmt, Load | Update):
                width = stmt.access.width
                cells.append(Initially(stmt.access.buffer, event.offset, width, value % (1 << 8 * width)))
        fresh = [
            cell for cell in cells if _is_data(problem.facts, cell.buffer) and cell not in trial.launch.memory
        ]
        if not fresh:
            break
        trial = replace(trial, launch=replace(trial.launch, memory=(*trial.launch.memory, *fresh)))
    return trial


def _is_data(facts: StaticFacts, buffer: int) -> bool:
    """Flags, locks and counters start at 0, or as the kernel requires, whatever a hint says."""
    buffers = facts.kernel.buffers
    return buffer < len(buffers) and buffers[buffer].space is Space.GLOBAL and buffer not in facts.flags


def _with_usual_floats(problem: SearchProblem, launch: Launch) -> Launch:
    choices = zip(problem.facts.kernel.params, problem.inputs.usual_arguments, launch.arguments, strict=True)
    return replace(
        launch, arguments=tuple(usual if each.is_float else given for each, usual, given in choices)
    )
