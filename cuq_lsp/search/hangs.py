"""Searches for an execution in which some thread waits for ever."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import prod

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.dataflow import BufferValue, DataFlow
from cuq_lsp.kernel.expr import BLOCK, Binary, Const, Expr, Op, Select, Var, Wrap
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.walk import enclosing, loop_exits, statements, subexpressions, variables
from cuq_lsp.search.launches.requirements import can_all_hold
from cuq_lsp.search.machine.codegen import TOO_DEEP, Detail, TooDeep
from cuq_lsp.search.machine.contents import RISING, ZEROES, Filling, Pattern
from cuq_lsp.search.machine.cycles import HangQuery
from cuq_lsp.search.machine.loops import LoopControl, loop_controls
from cuq_lsp.search.machine.program import Program, Trial, prepared
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.outcome import Condition, Effort, Explored, Found, Inconclusive, Need
from cuq_lsp.search.preconditions import first_trips
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.explorer import Hit, replay
from cuq_lsp.search.schedules.trial_search import BRIEF, StepBudget, TrialSearch
from cuq_lsp.search.shrink import shrink
from cuq_lsp.search.slices.slicing import sliced
from cuq_lsp.search.verdict import NO_MEMORY, conclude
from cuq_lsp.search.witness import Standstill

_NATURAL = {
    Effort.BRIEF: BRIEF,
    Effort.QUICK: StepBudget(8, first_look=30_000, per_execution=40_000, schedules=6_000),
    Effort.THOROUGH: StepBudget(80, first_look=150_000, per_execution=100_000, schedules=60_000),
}
_CONTENTS = StepBudget(80, first_look=120_000, per_execution=30_000, schedules=10_000)
_ONE_SCHEDULE = StepBudget(1, first_look=1, per_execution=3_000)
_ONE_TRIAL = StepBudget(1, first_look=8_000, per_execution=400_000, schedules=8_000)
_PIPELINES = {
    Effort.BRIEF: BRIEF,
    Effort.QUICK: StepBudget(5, first_look=40_000, per_execution=30_000, schedules=15_000),
    Effort.THOROUGH: StepBudget(40, first_look=300_000, per_execution=200_000, schedules=60_000),
}
_LEAD = StepBudget(1, first_look=3_000_000, per_execution=1_200_000)
_LONG_CYCLE = StepBudget(1, first_look=1, per_execution=700_000)
_FEW_BLOCKS = StepBudget(6, first_look=20_000, per_execution=60_000)
_MOST_ITERATIONS = 2_200  # enough to see a byte come round
_PAST_THE_WRAP = 44
_MOST_STARTED = 8
_USUAL_BLOCK = 256
_FIRST_LAUNCHES = 3
_MOST_FILLINGS = 150
_CROWD = 12  # threads


@dataclass(frozen=True)
class WaitsForLaterBlock:
    """A hang that needs some block not to start."""

    found: Found
    is_grid_barrier: bool  # no block can finish before all have started


def has_polling_loop(kernel: Kernel) -> bool:
    """Whether an atomic read within a loop bears on when that ends."""
    loops = (stmt for stmt in statements(kernel.body) if isinstance(stmt, s.Loop))
    for loop in loops:
        inside = list(statements(loop.body))
        if reads := {
            each.target for each in inside if isinstance(each, s.Load | s.Update) and each.access.strong
        }:
            jumps = (each for each in inside if isinstance(each, s.Exit | s.Return))
            if not reads.isdisjoint(DataFlow(loop.body).slice(jumps).values):
                return True
    return False


def find_hang(kernel: Kernel, budget: Budget, effort: Effort) -> Found | Explored | Inconclusive:
    """With every block running. If the grid is too large for that, a hang within its first block counts."""
    if not can_all_hold(kernel.initially):
        return Inconclusive(NO_MEMORY)
    problem = _problem(kernel, budget, HangQuery(range))
    search = problem.search()
    try:
        trials = filter(
            _is_whole, map(Trial.widened, islice(problem.trials.natural(), 2 * _NATURAL[effort].trials))
        )
        hit = (
            search.run(_stalled_pipeline(problem, effort), _LEAD)
            or search.run(trials, _NATURAL[effort])
            or search.run(_long_loops(problem, 8), _ONE_TRIAL)
        )
        if hit is None and effort is Effort.BRIEF:
            hit = search.run(filter(_is_whole, islice(_other_contents(problem), 1)), BRIEF)
        if hit is None and effort is Effort.THOROUGH:
            hit = _with_other_contents(problem, search)
        if hit is None and not search.explorers:
            problem = _problem(kernel, budget, HangQuery(lambda _: (0,)), within_block=True)
            search = problem.search()
            hit = search.run(_unfocused(problem), _NATURAL[effort])
        if hit and (found := _classified(problem, hit)):
            return found
        if hit is None and effort is Effort.THOROUGH and (found := _with_long_cycle(kernel, budget)):
            return found
    except TooDeep:
        return Inconclusive(TOO_DEEP)
    return _bound(problem.facts, search)


def find_wait_for_later_block(kernel: Kernel, budget: Budget) -> WaitsForLaterBlock | None:
    """Blocks start in the order of their numbers, but there is no room for all of them."""
    for started in (_all_but_last, lambda blocks: range(min(blocks - 1, 1))):
        problem = _problem(kernel, budget, HangQuery(started))
        hit = problem.search().run(_with_several_blocks(problem), _FEW_BLOCKS)
        if hit and (witness := replay(problem.program, shrink(problem, hit), problem.options)):
            return WaitsForLaterBlock(Found(witness), _is_grid_barrier(kernel, budget))
    return None


def waits_for_earlier_block(kernel: Kernel, budget: Budget) -> bool:
    problem = _problem(kernel, budget, HangQuery(_all_but_first))
    return problem.search().run(_with_several_blocks(problem), _FEW_BLOCKS) is not None


def _all_but_last(blocks: int) -> Sequence[int]:
    return range(min(blocks - 1, _MOST_STARTED))


def _all_but_first(blocks: int) -> Sequence[int]:
    return sorted({*range(1, min(blocks, _MOST_STARTED)), blocks - 1} - {0})


def _is_grid_barrier(kernel: Kernel, budget: Budget) -> bool:
    """Whichever block is missing, none of the others finishes."""

    def holds_up_all(standstill: Standstill) -> bool:
        waiting = {thread.block for thread, _ in (*standstill.looping, *standstill.blocked)}
        return len(standstill.started) > 1 and waiting == set(standstill.started)

    problems = (
        _problem(kernel, budget, HangQuery(each, holds_up_all)) for each in (_all_but_last, _all_but_first)
    )
    return all(problem.search().run(_with_several_blocks(problem, 3), _FEW_BLOCKS) for problem in problems)


def _problem(kernel: Kernel, budget: Budget, query: HangQuery, within_block: bool = False) -> SearchProblem:
    program = prepared(kernel)
    controls = loop_controls(program.facts).values()
    excused = {each.loop.site for each in controls if _rests_on_others(program.facts, each)}
    excused |= {each.loop.site for each in controls if within_block and _polls_global(program.facts, each)}

    def counts(standstill: Standstill) -> bool:
        return excused.isdisjoint(site for _, site in standstill.looping) and query.counts(standstill)

    options = RunOptions(
        Detail.SKELETON,
        counts=lambda *_: False,
        most_iterations=_MOST_ITERATIONS,
        hangs=query._replace(counts=counts),
        budget=budget,
    )
    return SearchProblem.of(program, options)


def _polled(control: LoopControl) -> set[int]:
    inside = statements(control.loop.body)
    return {
        each.access.buffer for each in inside if isinstance(each, s.Load | s.Update) and each.access.strong
    } & control.buffers


def _polls_global(facts: StaticFacts, control: LoopControl) -> bool:
    return any(facts.kernel.buffers[buffer].space is Space.GLOBAL for buffer in _polled(control))


def _rests_on_others(facts: StaticFacts, control: LoopControl) -> bool:
    """It ends if somebody outside writes what it polls, or if its input is the list or table it expects.

    The search makes up that input, so a hang there would say nothing about the kernel.
    """
    stated = {cell.buffer for cell in facts.kernel.initially}
    if any(not facts.uses[buffer].contested and buffer not in stated for buffer in _polled(control)):
        return True
    if not control.carried:
        return False
    data = {
        BufferValue(index)
        for index, buffer in enumerate(facts.kernel.buffers)
        if buffer.space is Space.GLOBAL and index not in facts.flags
    }
    return not data.isdisjoint(facts.computed_from(*map(Var, control.carried))) or _scans(control)


def _scans(control: LoopControl) -> bool:
    """Whether it looks somewhere else on every trip, until what it finds there ends it."""
    flow, inside = DataFlow(control.loop.body), list(statements(control.loop.body))
    if any(_compares_ends(branch.condition, control) for branch, _ in loop_exits(control.loop)):
        return False
    tested = flow.behind(*(branch.condition for branch, _ in loop_exits(control.loop)))
    places = flow.behind(
        *(
            each.access.offset
            for each in inside
            if isinstance(each, s.Load | s.Update) and each.target in tested
        )
    )
    exits = {id(branch) for branch, _ in loop_exits(control.loop)}
    sometimes = {
        id(inner)
        for branch in inside
        if isinstance(branch, s.If) and id(branch) not in exits
        for inner in statements(branch.then + branch.otherwise)
    }
    moves = [each for each in inside if isinstance(each, s.Assign) and each.target in control.carried]
    return any(each.target in places and id(each) not in sometimes and not _may_stay(each) for each in moves)


def _compares_ends(test: Expr, control: LoopControl) -> bool:
    """A bisection ends when its two ends meet, whatever it finds between them."""
    return len(variables(test) & set(control.carried)) > 1 and variables(test) <= set(control.carried)


def _may_stay(move: s.Assign) -> bool:
    return isinstance(move.value, Select) and Var(move.target) in (move.value.then, move.value.otherwise)


def _is_whole(trial: Trial) -> bool:
    return trial.is_whole


def _unfocused(problem: SearchProblem) -> Iterator[Trial]:
    return (trial for trial in problem.trials.natural() if not trial.focus)


def _with_several_blocks(problem: SearchProblem, least: int = 2) -> Iterator[Trial]:
    trials = islice(_unfocused(problem), _NATURAL[Effort.THOROUGH].trials)
    return (trial for trial in trials if prod(trial.launch.grid) >= least)


def _with_other_contents(problem: SearchProblem, search: TrialSearch) -> Hit | None:
    """Each runs once first, since the schedules of a few could use up all the steps."""
    trials = list(filter(_is_whole, _other_contents(problem)))
    once = (problem.search().run([trial], _ONE_SCHEDULE) for trial in trials[:_MOST_FILLINGS])
    return next(filter(None, once), None) or search.run(trials, _CONTENTS)


def _other_contents(problem: SearchProblem) -> Iterator[Trial]:
    """A crowd with one key; indices that cross as opposite transfers do; and then each usual filling."""
    buffers = problem.inputs.buffers
    alike = islice(
        problem.trials.natural([problem.inputs.filled_with(ZEROES)]),
        _NATURAL[Effort.THOROUGH].trials if buffers else 0,
    )
    yield from islice(
        (trial for trial in alike if prod(trial.launch.grid + trial.launch.block) >= _CROWD), _FIRST_LAUNCHES
    )
    crossed: list[Filling] = [
        {buffer: Pattern((0, 1)[:: (-1) ** position]) for position, buffer in enumerate(buffers)},
        dict.fromkeys(buffers, Pattern((0, 1, 1, 0))),
    ]
    firsts = list(
        islice(problem.trials.natural([problem.inputs.usual_filling]), _FIRST_LAUNCHES if buffers else 0)
    )
    for filling in (*crossed, *(filling for filling, _ in problem.inputs.fillings)):
        yield from (replace(trial, patterns=filling) for trial in firsts)


def _stalled_pipeline(problem: SearchProblem, effort: Effort) -> Iterator[Trial]:
    """A launch in which the kernel deadlocks once its work is left out, or else its least one."""
    if problem.facts.has_gates:
        gates = _only_gates(problem)
        trials = list(filter(_is_whole, problem.trials.pipelines()))
        hit = gates.search().run(trials, _PIPELINES[effort])
        yield from [shrink(gates, hit).trial] if hit else trials[: effort is Effort.THOROUGH]


def _long_loops(problem: SearchProblem, bits: int) -> Iterable[Trial]:
    """Sizes that a counter of this width cannot reach, if there is such a counter."""
    parts = (
        part
        for control in loop_controls(problem.facts).values()
        for stmt in statements(control.loop.body)
        if isinstance(stmt, s.Assign) and stmt.target in control.carried
        for part in subexpressions(stmt.value)
    )
    is_short = any(isinstance(part, Wrap) and part.bits == bits for part in parts)
    return filter(_is_whole, problem.trials.smallest(size=(1 << bits) + _PAST_THE_WRAP)) if is_short else ()


def _with_long_cycle(kernel: Kernel, budget: Budget) -> Found | None:
    """A counter of 16 bits wraps. The witness ends where the loop begins: Coq finds the cycle itself."""
    seen: list[Standstill] = []

    def counts(standstill: Standstill) -> bool:
        seen.append(standstill)
        return all(_only_counts(problem.facts, site) for _, site in standstill.looping)

    problem = _problem(kernel, budget, HangQuery(range, counts))
    problem = replace(problem, options=replace(problem.options, most_iterations=_MOST_ITERATIONS << 7))
    if (hit := problem.search().run(_long_loops(problem, 16), _LONG_CYCLE)) is None:
        return None
    shortened = _problem(kernel, budget, HangQuery(range, endless=frozenset(seen[-1].looping)))
    witness = replay(problem.program, hit, shortened.options)
    return Found(witness) if witness else None


def _only_counts(facts: StaticFacts, site: int) -> bool:
    """The loop is entered once, and nothing outside its thread bears on it."""
    *outer, loop = enclosing(facts.kernel.body, site)
    control = loop_controls(facts)[id(loop)]
    is_nested = any(isinstance(each, s.Loop) for each in outer)
    return not (is_nested or control.buffers or control.meetings or control.is_scheduled)


def _classified(problem: SearchProblem, hit: Hit) -> Found | None:
    """None if the hang is a loop whose step, in a block smaller than any in use, comes to 0."""
    witness = replay(problem.program, hit, problem.options)
    if witness is None or witness.standstill is None:
        return None
    loops = {site for _, site in witness.standstill.looping}
    controls = [each for each in loop_controls(problem.facts).values() if each.loop.site in loops]
    if controls and not any(map(_polled, controls)) and _needs_small_block(problem, hit):
        return None
    condition = _contents_needed(problem, hit)
    hit = shrink(problem, hit)
    condition = condition or _first_trip_needed(problem, hit.trial)
    return Found(replay(problem.program, hit, problem.options) or witness, condition)


def _first_trip_needed(problem: SearchProblem, trial: Trial) -> Condition | None:
    """An argument that leaves a pipeline nothing to do, if the same launch with one trip ends."""
    for precondition in first_trips(problem, trial.launch) if problem.facts.has_gates else ():
        gates = _only_gates(problem).under(*precondition.requires)
        search, launch = gates.search(), gates.requirements.fit(trial.launch)
        trials = [replace(trial, launch=launch)] if launch else []
        if search.run(trials, _ONE_TRIAL) is None and search.coverage.finished:
            return precondition.condition
    return None


def _only_gates(problem: SearchProblem) -> SearchProblem:
    return replace(problem, program=Program(sliced(problem.facts, problem.facts.meetings)))


def _needs_small_block(problem: SearchProblem, hit: Hit) -> bool:
    usual = problem.under(Binary(Op.EQ, BLOCK[0], Const(_USUAL_BLOCK)))
    launch = usual.requirements.fit(hit.trial.launch)
    if BLOCK[0] in problem.requirements.pinned or launch is None or launch == hit.trial.launch:
        return False
    search = usual.search()
    trials = chain([replace(hit.trial, launch=launch)], filter(_is_whole, usual.trials.natural()))
    return search.run(trials, _NATURAL[Effort.QUICK]) is None and search.coverage.finished > 0


def _contents_needed(problem: SearchProblem, hit: Hit) -> Condition | None:
    """A buffer with other contents in which the same launch ends."""
    trial = hit.trial
    for buffer in problem.inputs.buffers:
        for pattern in dict.fromkeys((RISING, problem.inputs.usual_filling[buffer], ZEROES)):
            search = problem.search()
            other = replace(trial, patterns={**trial.patterns, buffer: pattern})
            if other != trial and search.run([other], _ONE_TRIAL) is None and search.coverage.finished:
                return Condition(Need.CONTENTS, buffer=buffer)
    return None


def _bound(facts: StaticFacts, search: TrialSearch) -> Explored | Inconclusive:
    outcome = conclude(facts, search, must_finish=True, stale_reads=False)
    return replace(outcome, unreached=()) if isinstance(outcome, Explored) else outcome
