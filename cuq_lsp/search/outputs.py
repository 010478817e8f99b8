"""Tells whether what a kernel computes depends on the order in which threads use one buffer."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import RANK, ZERO, Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Kernel, Launch, Space
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Havoc, Load, Stmt
from cuq_lsp.kernel.walk import access_of, rewrite
from cuq_lsp.search.machine.contents import RISING, Pattern
from cuq_lsp.search.machine.program import Program, Trial, prepared
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.problem import SearchProblem
from cuq_lsp.search.schedules.schedule import DefaultPolicy, Schedule, execute
from cuq_lsp.search.witness import Act, Event

# Turn by turn is what lock-step would give. In the others each thread runs as far ahead as it can.
_POLICIES = (
    DefaultPolicy(alternating=True, skips_spins=False),
    DefaultPolicy(skips_spins=False),
    DefaultPolicy(backwards=True, skips_spins=False),
)
_PATTERNS = (RISING, Pattern((1000,), -1), Pattern((3, 2, 0, 5, 1, 1, 4)))
_MOST_LAUNCHES = 6
_STEPS = 1_500_000
_STEPS_PER_RUN = 300_000


def depends_on_schedule(kernel: Kernel, buffer: int, likely: Launch, budget: Budget) -> bool:
    """Whether two schedules of one launch were seen to leave different values in global memory."""
    facts, program = prepared(kernel).facts, Program(_observable(kernel, buffer))
    options = RunOptions(counts=lambda *_: False, most_steps=_STEPS_PER_RUN, guesses=True, budget=budget)
    natural = (trial.launch for trial in SearchProblem.of(program, options).trials.natural([{}]))
    data = [
        at for at, each in enumerate(kernel.buffers) if each.space is Space.GLOBAL and at not in facts.flags
    ]
    steps = 0
    for launch, pattern in product([*islice(natural, _MOST_LAUNCHES), likely], _PATTERNS):
        trial = Trial(launch, dict.fromkeys(data, pattern))
        runs = [execute(program, trial, options, Schedule(policy)) for policy in _POLICIES]
        ended = [run for run in runs if all(runner.returned for runner in run.machine.runners)]
        outputs = [_outputs(facts, buffer, run.events) for run in ended]
        if any(each != outputs[0] for each in outputs):
            return True
        if (steps := steps + sum(run.machine.memory.steps for run in runs)) > _STEPS:
            break
    return False


def _observable(kernel: Kernel, buffer: int) -> Kernel:
    """The machine interleaves only accesses whose values are tested, and takes 0 for what is not modelled."""

    def changed(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Havoc):
            yield Assign(stmt.target, _sample(stmt.bits))
            return
        yield stmt
        if isinstance(stmt, Load) and stmt.access.buffer == buffer:
            yield Assume(stmt.site, Binary(Op.LE, ZERO, Var(stmt.target)), Because.PANIC)

    return replace(kernel, body=rewrite(kernel.body, changed))


def _sample(bits: int) -> Expr:
    """A float near 1 that differs from thread to thread."""
    if bits not in (32, 64):
        return ZERO
    return Binary(Op.ADD, Const(to_bits(1, bits)), Binary(Op.MUL, RANK, Const(1 << bits // 2)))


def _outputs(facts: StaticFacts, buffer: int, events: tuple[Event, ...]) -> dict[object, list[int]]:
    """A computation that is not modelled hides what it uses, so a read before one counts as an output."""
    last_hidden = max((stmt.site for stmt in facts.statements if isinstance(stmt, Havoc)), default=0)
    found: dict[object, list[int]] = defaultdict(list)
    for event in events:
        access = access_of(facts.sites[event.site]) if event.site in facts.sites else None
        if access and event.act is not Act.LOAD and facts.kernel.buffers[access.buffer].space is Space.GLOBAL:
            found[access.buffer, event.offset] = [event.written]
        elif access and event.act is Act.LOAD and access.buffer == buffer and event.site < last_hidden:
            found[event.thread].append(event.read)
    return found
