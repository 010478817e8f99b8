"""Finds a launch in which a kernel really runs, as evidence that a proof about it is not vacuous."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, product

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Const, Param, Var
from cuq_lsp.kernel.program import Kernel, Launch, Space
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Choice, Havoc, Load, Stmt
from cuq_lsp.kernel.walk import rewrite, subexpressions
from cuq_lsp.search.hints import hinted
from cuq_lsp.search.launches.requirements import can_all_hold, launch_with
from cuq_lsp.search.machine.codegen import TOO_DEEP, Detail, TooDeep
from cuq_lsp.search.machine.contents import Pattern
from cuq_lsp.search.machine.points import Halt
from cuq_lsp.search.machine.program import Program, Trial, prepared
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.outcome import Inconclusive
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.coverage import Coverage
from cuq_lsp.search.schedules.schedule import DefaultPolicy, Execution, Schedule, execute
from cuq_lsp.search.verdict import NO_LAUNCH, NO_MEMORY, why_nothing_finished

_MOST_TRIALS = 60
_STEPS = 1_500_000
_RLIMIT = 1_000_000
_LARGE_DATA = (Pattern((100,)), Pattern((10_000,), 100))  # for kernels that subtract from what they read
_PACKED = 2 << 32 | 2  # two small sizes in one argument
_SCHEDULE = Schedule(DefaultPolicy(skips_spins=False))


@dataclass(frozen=True)
class Example:
    """In this launch some thread returns and, unless the kernel writes nothing, some thread writes."""

    launch: Launch


def example_launch(kernel: Kernel, budget: Budget) -> Example | Inconclusive:
    if not can_all_hold(kernel.initially):
        return Inconclusive(NO_MEMORY)
    try:
        program = _without_idle_loads(prepared(kernel))
        found = _example(program, budget)
        if isinstance(found, Inconclusive) and (other := _with_ones_for_unknowns(program)):
            return better if isinstance(better := _example(other, budget), Example) else found
        return found
    except TooDeep:
        return Inconclusive(TOO_DEEP)


def admitted_launch(kernel: Kernel, budget: Budget) -> Launch | Inconclusive:
    """One that meets the assumptions. It is not run."""
    if not can_all_hold(kernel.initially):
        return Inconclusive(NO_MEMORY)
    trial = next(_trials(SearchProblem.of(prepared(kernel), RunOptions(budget=budget))), None)
    return trial.launch if trial else Inconclusive(NO_LAUNCH)


def _without_idle_loads(program: Program) -> Program:
    """Loads are most of the work, and matter here only if a branch, an address or an `Assume` uses them."""
    facts = program.facts
    idle = {
        stmt.site
        for stmt in facts.contested
        if isinstance(stmt, Load) and stmt.target not in facts.needed.values
    }
    body = rewrite(
        facts.kernel.body, lambda stmt: () if isinstance(stmt, Load) and stmt.site in idle else (stmt,)
    )
    return Program(replace(facts.kernel, body=body)) if idle else program


def _with_ones_for_unknowns(program: Program) -> Program | None:
    """They are otherwise 0, and a kernel may write only what is not. None if none of them steers."""

    def settled(stmt: Stmt) -> tuple[Stmt]:
        if isinstance(stmt, Choice):  # such as a whole warp in `activemask`
            return (Assign(stmt.target, Const((1 << stmt.bits) - 1)),)
        return (Assign(stmt.target, Const(1)) if isinstance(stmt, Havoc) else stmt,)

    facts = program.facts
    if not any(isinstance(stmt, Havoc) and facts.steering.has(stmt) for stmt in facts.statements):
        return None
    return Program(replace(facts.kernel, body=rewrite(facts.kernel.body, settled)))


def _example(program: Program, budget: Budget) -> Example | Inconclusive:
    """A launch in which every thread returns, or failing that one in which some do."""
    options = RunOptions(
        Detail.SKELETON, lambda *_: False, most_steps=_STEPS // 2, budget=budget, guesses=True
    )
    coverage, steps = Coverage(), 0
    partial: Trial | None = None
    tried, has_stopped = [], False
    for trial in _trials(SearchProblem.of(program, options)):
        execution = execute(program, trial, options, _SCHEDULE)
        coverage.add(execution)
        if execution.machine.memory.steps >= options.most_steps:  # it may spin for ever, and so may the next
            options = replace(options, most_steps=options.most_steps // 2)
        tried.append(trial)
        runners = execution.machine.runners
        always_stops = any(_is_inevitable(program, runner.halt) for runner in runners if runner.halt)
        has_stopped |= always_stops
        # A run of only a few threads may have left out the one that stopped in an earlier run.
        if _does_something(program, execution) and not (has_stopped if trial.focus else always_stops):
            if all(runner.returned for runner in runners):
                return Example(_with_its_memory(program, trial, options))
            partial = partial or trial
        if (steps := steps + execution.machine.memory.steps) > _STEPS:
            break
    if partial is not None:
        return Example(_with_its_memory(program, partial, options))
    if coverage.finished and not has_stopped:
        return Inconclusive("no launch that was tried both reaches a write and runs to its end")
    return why_nothing_finished(coverage, tried)


def _trials(problem: SearchProblem) -> Iterator[Trial]:
    for trial in problem.trials.smallest():
        yield from (Trial(trial.launch), trial) if trial.patterns else (trial,)
        if problem.facts.has_schedules and not trial.is_whole:
            yield trial.widened()
    yield from islice(problem.trials.natural(), _MOST_TRIALS)
    facts = problem.facts
    data = [
        index
        for index, buffer in enumerate(facts.kernel.buffers)
        if buffer.space is Space.GLOBAL and index not in facts.flags
    ]
    for trial, pattern in product(problem.trials.smallest(), _LARGE_DATA):
        yield replace(trial, patterns=dict.fromkeys(data, pattern))
    for trial in problem.trials.smallest():
        wide = (at for at in problem.inputs.sizes if facts.kernel.params[at].bits == 64)
        if launch := problem.requirements.fit(launch_with(trial.launch, {Param(at): _PACKED for at in wide})):
            yield replace(trial, launch=launch)
    yield from hinted(problem, problem.solver(_RLIMIT).examples())


def _is_inevitable(program: Program, halt: Halt) -> bool:
    """An overflow or stray index that no input avoids. A real thread goes on, into code that proofs skip."""
    stmt = program.facts.sites.get(halt.site) if halt.site is not None else None
    if not isinstance(stmt, Assume) or stmt.because is Because.PANIC:
        return False
    return not any(isinstance(part, Var | Param) for part in subexpressions(stmt.condition))


def _does_something(program: Program, execution: Execution) -> bool:
    facts, runners = program.facts, execution.machine.runners
    writes = sum(facts.site_bits[stmt.site] for stmt in facts.contested if not isinstance(stmt, Load))
    return any(each.returned for each in runners) and (
        not writes or any(each.sites & writes for each in runners)
    )


def _with_its_memory(program: Program, trial: Trial, options: RunOptions) -> Launch:
    """Spells out those cells of the patterns that the run reads."""
    if not trial.patterns:
        return trial.launch
    record = execute(program, trial, replace(options, detail=Detail.EXACT), _SCHEDULE).machine.record
    assert record is not None
    return record.launch(trial.launch, range(len(record.events)))
