"""Lowers one basic block: its statements, then its terminator."""

import re
from collections.abc import Sequence
from functools import partial

from cuq_lsp.ir.module import Effect
from cuq_lsp.kernel.expr import Op
from cuq_lsp.kernel.origin import CHECKED_INDEX, UNCHECKED_INDEX
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Havoc
from cuq_lsp.lower.errors import Stopped, Unmodelled
from cuq_lsp.lower.interpreter.asm_terminator import lower_assembly
from cuq_lsp.lower.interpreter.calls import call_value
from cuq_lsp.lower.interpreter.drops import drop_in_place
from cuq_lsp.lower.interpreter.expressions import Evaluator
from cuq_lsp.lower.interpreter.joins import join_outcomes
from cuq_lsp.lower.interpreter.machine import Machine, Position
from cuq_lsp.lower.interpreter.panics import panic_unless, runs_handler
from cuq_lsp.lower.interpreter.statements import execute
from cuq_lsp.lower.output.graph import OpenPath
from cuq_lsp.lower.values.arithmetic import compare, negate, wrap
from cuq_lsp.lower.values.model import Value, constant
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.body import BasicBlock

# A release build has none of these. It does check a division, even for overflow.
_OVERFLOW_CHECK = re.compile(r"attempt to (negate|shift|compute `\{\} [-+*] )")

RETURN = -1
Edge = tuple[int, OpenPath]  # the block that a path goes on to, or RETURN


def lower_block(machine: Machine, number: int) -> list[Edge]:
    """Goes on from the emitter's point."""
    evaluator = Evaluator(machine)
    block = _lower_statements(evaluator, number)
    effect = _effect(evaluator, number)
    match terminator := block.terminator:
        case mir.Jump("return"):
            return [(RETURN, machine.out.point)]
        case mir.Jump(kind) if kind != "goto":
            machine.out.stop(Because.PANIC, "unreachable code")
        case mir.Switch(operand):
            return _switch(evaluator, operand, block)
        case mir.FunctionCall():
            return _call(evaluator, terminator, block, effect)
        case mir.Assert():
            _assert(evaluator, terminator)
        case mir.Drop(place) if effect:
            drop_in_place(machine, evaluator.places.locate(place)[0], effect)
        case mir.Drop(place) if not (machine.evaluating_constant or machine.is_in_compiled_code):
            raise Unmodelled(f"dropping `{evaluator.type_of(place)}`")
        case mir.Assembly():
            lower_assembly(evaluator, terminator)
    if len(block.targets) > 1:
        raise Unmodelled("inline PTX that jumps to a label of Rust")
    if not block.targets:
        machine.out.stop(Because.PANIC, "code that does not return")
    return [(target, machine.out.point) for target in block.targets.values()]


def resolves_quietly(machine: Machine, number: int, points: Sequence[OpenPath]) -> bool:
    """Tries a block on each path, keeping nothing.

    True if it emits no event for any, and if some path decides its `switchInt`, where it has one.
    """
    evaluator, mark = Evaluator(machine), machine.out.mark()
    decided = False
    try:
        for point in points:
            machine.out.point = trial = point.fork()
            decides = _try_quietly(evaluator, number)
            if decides is None or not all(
                isinstance(stmt, Assign | Havoc | Assume) for stmt in trial.node.code
            ):
                return False
            decided |= decides
    except (Unmodelled, mir.MirError):
        return False
    finally:
        machine.out.rewind(mark)
    return decided


def _try_quietly(evaluator: Evaluator, number: int) -> bool | None:
    """Whether the block's successor is then known; None if it calls something."""
    try:
        terminator = _lower_statements(evaluator, number).terminator
        if isinstance(terminator, mir.Switch):
            return evaluator.out.point.ranges.narrow(evaluator.number(terminator.operand)).known is not None
        if isinstance(terminator, mir.Assert):
            if runs_handler(evaluator.machine):
                return None
            _assert(evaluator, terminator)
    except Stopped:
        return True
    if isinstance(terminator, mir.Drop):
        return None if _effect(evaluator, number) or not evaluator.machine.is_in_compiled_code else True
    return True if isinstance(terminator, mir.Jump | mir.Assert) else None


def _effect(evaluator: Evaluator, number: int) -> Effect | None:
    pairing = evaluator.machine.program.pairing(evaluator.frame.instance)
    return pairing.effect(number, evaluator.type_of) if pairing else None


def _lower_statements(evaluator: Evaluator, number: int) -> BasicBlock:
    frame, out = evaluator.frame, evaluator.out
    block = frame.instance.body.block(number)
    # Checked arithmetic is an operation that reports overflow, and then an assertion that it did not.
    is_checked = block.last.code.startswith("assert(!") and '"attempt to compute' in block.last.code
    for line in block.lines:
        out.position = Position(frame, number, line)
        execute(evaluator, line.statement, checks_overflow=is_checked and line is block.lines[-1])
    out.position = Position(frame, number, block.last)
    return block


def _assert(evaluator: Evaluator, assertion: mir.Assert) -> None:
    if _OVERFLOW_CHECK.match(assertion.message):
        return
    holds = evaluator.number(assertion.condition)
    what = assertion.message.partition(":")[0].replace(" `{}`", "").replace(" by, which", ", which")
    what = UNCHECKED_INDEX if what == CHECKED_INDEX and not evaluator.machine.checks_indices else what
    panic_unless(evaluator.machine, holds if assertion.expected else negate(holds), what)


def _switch(evaluator: Evaluator, operand: mir.Operand, block: BasicBlock) -> list[Edge]:
    out, body = evaluator.out, evaluator.frame.instance.body
    value = out.point.ranges.narrow(evaluator.number(operand))
    cases = [(int(label), target) for label, target in block.targets.items() if label.isdigit()]
    otherwise = block.targets.get("otherwise")
    if otherwise is None:
        raise mir.MirError("a switch has no `otherwise`")
    if value.known is None and (only := _only_compiled(evaluator.machine)) is not None:
        return [(only, out.point)]
    if cases and not body.block(otherwise).lines and body.block(otherwise).last.code == "unreachable":
        _, otherwise = cases.pop()
    edges: list[Edge] = []
    for label, target in cases:
        taken, rest = out.branch(
            compare(Op.EQ, out.point.ranges.narrow(value), wrap(value.kind, constant(label)))
        )
        edges += [(target, taken)] if taken else []
        if rest is None:
            return edges
        out.point = rest
    return [*edges, (otherwise, out.point)]


def _only_compiled(machine: Machine) -> int | None:
    """rustc has evaluated any constant in the condition, even one that cannot be asked about."""
    pairing = machine.program.pairing(machine.frame.instance)
    successors = (
        pairing.successors(machine.position.block) if pairing and machine.is_in_compiled_code else set()
    )
    return successors.pop() if len(successors) == 1 else None


def _call(
    evaluator: Evaluator, call: mir.FunctionCall, block: BasicBlock, effect: Effect | None
) -> list[Edge]:
    machine = evaluator.machine
    callee = evaluator.operand(call.callee)
    arguments = [evaluator.operand(argument) for argument in call.arguments]
    signature = [evaluator.type_of(each) for each in (call.destination, *call.arguments)]
    outcomes = call_value(machine, callee, arguments, signature, effect)
    if not evaluator.places.is_register(call.destination):
        value = join_outcomes(machine, outcomes)
        outcomes = [(machine.out.point, value)]

    def resume(value: Value) -> list[Edge]:
        if not block.targets:
            machine.out.stop(Because.PANIC, "code that does not return")
        evaluator.places.write(call.destination, value)
        return [(target, machine.out.point) for target in block.targets.values()]

    return [edge for point, value in outcomes for edge in machine.attempt(point, partial(resume, value))]
