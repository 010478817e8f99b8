"""Searches for an execution that uses a value which nobody supplied, and for what that needs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import prod

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.dataflow import BufferValue
from cuq_lsp.kernel.expr import BLOCK, Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.program import WARP_SIZE, Kernel, Thread
from cuq_lsp.kernel.stmt import Load, MemoryStmt, Store
from cuq_lsp.search.classify import classify
from cuq_lsp.search.find import explore
from cuq_lsp.search.launches import constants
from cuq_lsp.search.launches.requirements import holds, values_of
from cuq_lsp.search.machine.codegen import TooDeep
from cuq_lsp.search.machine.contents import ZEROES, Filling, Pattern
from cuq_lsp.search.machine.program import Program, Trial, prepared
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.outcome import Condition, Effort, Explored, Found, Hint, Inconclusive, Need
from cuq_lsp.search.preconditions import Precondition, PreconditionCandidates
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.explorer import Hit, replay
from cuq_lsp.search.schedules.schedule import Schedule, execute
from cuq_lsp.search.schedules.trial_search import BRIEF
from cuq_lsp.search.undefined.machine import TracingFacts, TracingMachine
from cuq_lsp.search.witness import Act, Violation

_MOST_ITERATIONS = 4_000
_STEPS_TO_SEE_A_RACE = 300_000
_MOST_RELATIONS = 12


@dataclass(frozen=True)
class Unordered:
    """The read at this site races with its writer, or the shuffle diverges. `races` reports that."""

    site: int


def find_use(
    kernel: Kernel,
    sites: Collection[int],
    budget: Budget,
    hints: Sequence[Hint],
    effort: Effort,
    may_be_multiples: Collection[int] = (),
) -> Found | Unordered | Explored | Inconclusive:
    """Follows the values that come from the reads and shuffles at these sites.

    That a size is no multiple of a tile is a condition only for the arguments in `may_be_multiples`.
    """
    problem = _problem(kernel, sites, budget)
    hit = explore(problem, sites, hints, effort)
    if not isinstance(hit, Hit):
        return hit
    if _is_unordered(problem, hit):
        return Unordered(hit.sites[0])

    class Candidates(_Candidates):
        tiled = may_be_multiples

    found = classify(problem.only(hit.sites), hit, Candidates)
    return found or Inconclusive("a violation appeared that could not be repeated", hit.sites[0])


def first_origin(kernel: Kernel, sites: Collection[int], budget: Budget) -> int | None:
    """The site that a used value comes from, if a quick search shows one."""
    problem = _problem(kernel, sites, budget)
    hit = explore(problem, sites, (), Effort.QUICK)
    return hit.sites[0] if isinstance(hit, Hit) and not _is_unordered(problem, hit) else None


def brief_search_finds_use(kernel: Kernel, sites: Collection[int], budget: Budget) -> bool:
    problem = _problem(kernel, sites, budget)
    try:
        return problem.search().run(problem.trials.natural(), BRIEF) is not None
    except TooDeep:
        return False


def _problem(kernel: Kernel, sites: Collection[int], budget: Budget) -> SearchProblem:
    options = RunOptions(
        counts=lambda site, _: site in sites,
        most_iterations=_MOST_ITERATIONS,
        machine=TracingMachine,
        budget=budget,
    )
    return SearchProblem.of(Program(kernel, TracingFacts), options)


def _is_unordered(problem: SearchProblem, hit: Hit) -> bool:
    """Runs the origin's whole block, as the search for races would."""
    facts, trial, witness = problem.facts, hit.trial, replay(problem.program, hit, problem.options)
    if witness is None:
        return False
    origin = witness.events[witness.culprits[0]]
    stmt = facts.sites[origin.site]
    buffer = stmt.access.buffer if isinstance(stmt, MemoryStmt) else None
    sites = {origin.site, *(each.site for each in facts.accesses if each.access.buffer == buffer)}
    block = (Thread(origin.thread.block, rank) for rank in range(prod(trial.launch.block)))
    options = RunOptions(
        counts=lambda *pair: not sites.isdisjoint(pair),
        most_steps=_STEPS_TO_SEE_A_RACE,
        most_iterations=_MOST_ITERATIONS,
        guesses=True,
        budget=problem.options.budget,
    )
    execution = execute(
        prepared(facts.kernel), Trial(trial.launch, trial.patterns, tuple(block)), options, Schedule()
    )
    if execution.violated is not None:
        return execution.violated.violation is not Violation.FAULT
    is_volatile = isinstance(stmt, Load) and stmt.access.strong is not None
    stores = {each.site for each in facts.accesses if isinstance(each, Store) and each.access.strong} & sites
    return is_volatile and any(
        event.act is Act.STORE
        and event.site in stores
        and event.offset == origin.offset
        and event.thread != origin.thread
        and event.thread.rank // WARP_SIZE == origin.thread.rank // WARP_SIZE
        for event in execution.events
    )


class _Candidates(PreconditionCandidates):
    tiled: Collection[int]  # the arguments that may be meant to fill whole tiles

    def __iter__(self) -> Iterator[Precondition]:
        yield from self._multiples()
        threads = prod(self._witness.launch.block)
        blocks = [(prod(each.condition.block or ()), each) for each in self._blocks()]
        # The least block that is large enough, or else the largest that is not too large.
        yield from (
            each for _, each in sorted(blocks, key=lambda each: (each[0] < threads, abs(each[0] - threads)))
        )
        yield from self._limits()
        for buffer in self._inputs.buffers:
            if BufferValue(buffer) in self._behind_addresses:
                yield Precondition(Condition(Need.CONTENTS, buffer=buffer), fillings=self._small(buffer))

    def _multiples(self) -> Iterator[Precondition]:
        launch = self._witness.launch
        for tile in sorted({2, WARP_SIZE, prod(launch.block), *constants.sizes(self._facts)}):
            for index in (
                each for each in self._inputs.sizes if each in self.tiled and launch.arguments[each] % tile
            ):
                rest = Binary(Op.MOD, Param(index), Const(tile))
                ragged, whole = (Binary(op, rest, Const(0)) for op in (Op.NE, Op.EQ))
                yield Precondition(Condition(Need.RELATION, ragged, whole), (whole,))

    def _limits(self) -> Iterator[Precondition]:
        """An argument may be 0, or larger than the block, the array or another argument."""
        arguments, values = [Param(index) for index in self._inputs.sizes], values_of(self._witness.launch)
        largest: list[Expr] = [BLOCK[0], *map(Const, sorted(constants.sizes(self._facts), reverse=True)[:3])]
        ordered: list[tuple[Expr, Expr]] = [
            *((Const(1), each) for each in arguments),
            *permutations(arguments, 2),
            *((each, limit) for limit in largest for each in arguments),
        ]
        broken = [(low, high) for low, high in ordered if holds(Binary(Op.LT, high, low), values)]
        for low, high in broken[:_MOST_RELATIONS]:
            requires = Binary(Op.LE, low, high)
            yield Precondition(Condition(Need.RELATION, Binary(Op.LT, high, low), requires), (requires,))

    def _small(self, buffer: int) -> list[Filling]:
        """Indices from memory may be meant to stay within what was written."""
        return [{**self._inputs.usual_filling, buffer: pattern} for pattern in (ZEROES, Pattern((1, 0)))]
