"""Lowers a call: as a primitive, or by entering the function that rustc compiled it to."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cuq_lsp.ir import module as ir
from cuq_lsp.ir.module import Effect, Kind
from cuq_lsp.ir.symbols import demangle
from cuq_lsp.kernel.stmt import Because
from cuq_lsp.lower.dialects.oxide import is_stub
from cuq_lsp.lower.dialects.tables import linked_primitive, primitive_for
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.audit import audit
from cuq_lsp.lower.interpreter.dispatch import for_each_function
from cuq_lsp.lower.interpreter.drops import drop_in_place
from cuq_lsp.lower.interpreter.joins import join_outcomes
from cuq_lsp.lower.interpreter.machine import Machine, Outcome
from cuq_lsp.lower.interpreter.panics import panic
from cuq_lsp.lower.interpreter.primitive import Call, Handler, pure
from cuq_lsp.lower.interpreter.summaries import summarised
from cuq_lsp.lower.program import indirect
from cuq_lsp.lower.program.pairing import CALL_METHODS, DROP_GLUE, is_helper
from cuq_lsp.lower.storage.pointers import require_pointer
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.model import UNDEFINED, Function, Opaque, Value
from cuq_lsp.mir.types import (
    NEVER,
    UNKNOWN,
    ClosureType,
    FunctionType,
    Path,
    TupleType,
    Type,
    named,
)

_NUMERIC_MODULES = ("f16", "f32", "f64", "f128", "num", "sys", "cmp", "char")


def call_value(
    machine: Machine,
    callee: Value,
    arguments: Sequence[Value],
    signature: Sequence[Type],
    effect: Effect | None,
) -> list[Outcome]:
    """The signature has the result's type, then those of the arguments. `effect` is the call in the IR."""
    path = callee.item if isinstance(callee, Function) and isinstance(callee.item, Path) else UNKNOWN
    call = Call(machine, path, arguments, signature[1:], signature[0], effect.symbol if effect else "")
    if path != UNKNOWN:
        return _call_path(call, effect)
    if call.symbol:
        return _call_symbol(call, call.symbol)
    return for_each_function(machine, callee, partial(_call_item, call))


def _call_path(call: Call, effect: Effect | None) -> list[Outcome]:
    machine, path = call.machine, call.path
    if effect and path.plain.startswith("core::intrinsics::assert_"):
        panic(machine)
    if not machine.program.is_users(call.symbol) and (handler := primitive_for(path)):
        return _primitive(call, handler, effect)
    if call.result == NEVER and path.in_core:
        if path.name == "unreachable_unchecked":
            machine.out.stop(Because.PANIC, "unreachable code")
        panic(machine)
    if path.in_core and path.name in DROP_GLUE and machine.is_in_compiled_code:
        if effect:
            drop_in_place(machine, call.pointer(0), effect)
        return [(machine.out.point, UNDEFINED)]
    if effect and effect.kind is Kind.INDIRECT_CALL:
        return _call_dynamic(call)
    if effect:
        return _call_symbol(call, effect.symbol)
    if machine.evaluating_constant and (
        instance := machine.program.instances.const_function(path, len(call.args), call.result)
    ):
        return machine.enter(machine, instance, call.args)
    return _call_without_body(call)


def _call_symbol(call: Call, symbol: str) -> list[Outcome]:
    machine = call.machine
    function = machine.program.module.functions.get(symbol)
    if call.path == UNKNOWN:  # it came through a pointer or a shim, and may be a primitive all the same
        path = named(str(function.item if function else demangle(symbol) or symbol))
        return _call_path(replace(call, path=path, symbol=symbol), Effect(Kind.CALL, symbol))
    if function is None or _is_libm(call):
        return _call_without_body(call)
    if function.item.is_closure and call.name in CALL_METHODS:
        return _enter(_spread(call), function)
    if function.item.crate == "core" and function.item.path[-2:-1] in (("Fn",), ("FnMut",), ("FnOnce",)):
        return _call_through_shim(_spread(call), function)
    if function.item.shim == "reify" and (callees := _callees(function)):
        return _call_symbol(replace(call, path=UNKNOWN), callees[0].symbol)
    if str(function.item) == "core::clone::Clone::clone" and not _callees(function):  # of a `Copy` type
        return [(machine.out.point, machine.storage.read(call.pointer(0), call.result))]
    return _enter(call, function)


def _enter(call: Call, function: ir.Function) -> list[Outcome]:
    machine = call.machine
    instance = machine.program.instances.of(function)
    if instance is None or function.subprogram is None or instance.body.parameter_count != len(call.args):
        return _call_without_body(call)
    if is_stub(instance):
        raise Unmodelled(f"cuda-oxide's `{call.name}`")
    is_tupled = function.item.name in CALL_METHODS  # debug information lists those arguments one by one
    machine.types.resolver.note_call(
        [call.result, *call.arg_types[: 1 if is_tupled else None]], function.subprogram
    )
    return summarised(call, instance) or machine.enter(machine, instance, call.args)


def _call_without_body(call: Call) -> list[Outcome]:
    handler = linked_primitive(call.symbol) or (pure if _is_pure(call) else None)
    if handler is None:
        raise Unmodelled(f"the call of `{_short(call.path)}`")
    return _primitive(call, handler, Effect(Kind.CALL, call.symbol))


def _primitive(call: Call, handler: Handler, effect: Effect | None) -> list[Outcome]:
    code = call.out.point.node.code
    start, value = len(code), handler(call)
    if effect:
        audit(call.machine.program.module, call.name, effect, code[start:])
    return [(call.out.point, value or UNDEFINED)]


def _spread(call: Call) -> Call:
    """The methods of the `Fn` traits take all but the callee as one tuple."""
    packed = call.machine.types.normalised(call.arg_types[1]) if len(call.args) == 2 else None
    if not isinstance(packed, TupleType):
        raise Unmodelled(f"the call of `{_short(call.path)}`")
    arguments = [part(call.args[1], index) for index in range(len(packed.elements))]
    return replace(call, args=[call.args[0], *arguments], arg_types=[call.arg_types[0], *packed.elements])


def _call_through_shim(call: Call, shim: ir.Function) -> list[Outcome]:
    """rustc writes the `Fn` methods of a function, and the `call_once` of a closure that borrows."""
    machine, subject = call.machine, call.machine.types.debug.first_argument(shim)
    effects, is_by_value = _callees(shim), shim.item.name == "call_once" and not shim.item.shim
    rest = replace(call, path=UNKNOWN, args=call.args[1:], arg_types=call.arg_types[1:])
    if isinstance(subject, FunctionType) and subject.item is None:
        callee = call.args[0] if is_by_value else machine.storage.read(call.pointer(0), subject)
        return for_each_function(machine, callee, partial(_call_item, rest))
    if isinstance(subject, FunctionType) and len(effects) == 1 and effects[0].symbol:
        return _call_symbol(rest, effects[0].symbol)
    if not (isinstance(subject, ClosureType) and is_by_value):
        raise Unmodelled(f"the call of `{_short(call.path)}`")
    closure = machine.temporary(call.args[0], subject)
    body = indirect.closure_body(machine.program.module, machine.types, subject)
    outcomes = _enter(replace(call, args=[closure, *rest.args], arg_types=[UNKNOWN, *rest.arg_types]), body)
    if glue := [each for each in effects if each.symbol != body.symbol]:
        result = join_outcomes(machine, outcomes)
        with machine.keeping(result):
            drop_in_place(machine, closure, glue[0])
        return [(machine.out.point, result)]
    return outcomes


def _call_item(call: Call, item: Type) -> list[Outcome]:
    """Through a pointer to a function, or to a closure that captures nothing."""
    module, types = call.machine.program.module, call.machine.types
    if isinstance(item, ClosureType):
        with_closure = replace(call, args=[UNDEFINED, *call.args], arg_types=[UNKNOWN, *call.arg_types])
        return _enter(with_closure, indirect.closure_body(module, types, item))
    assert isinstance(item, Path)
    if call.machine.evaluating_constant:
        return _call_path(replace(call, path=item), None)
    symbol = indirect.function_of(module, types, item, [call.result, *call.arg_types]).symbol
    return _call_path(replace(call, path=item, symbol=symbol), Effect(Kind.CALL, symbol))


def _call_dynamic(call: Call) -> list[Outcome]:
    machine, module = call.machine, call.machine.program.module
    receiver = require_pointer(call.args[0])

    def call_for(subject: Type) -> list[Outcome]:
        arguments = [machine.pointers.only_to(receiver, subject), *call.args[1:]]
        direct = replace(call, args=arguments, arg_types=[UNKNOWN, *call.arg_types[1:]])
        if isinstance(subject, ClosureType) and call.name in CALL_METHODS:
            return _enter(_spread(direct), indirect.closure_body(module, machine.types, subject))
        if (
            isinstance(subject, FunctionType)
            and subject.item
            and not subject.item.identity
            and call.name in CALL_METHODS
        ):
            spread = _spread(direct)
            return _call_item(
                replace(call, args=spread.args[1:], arg_types=spread.arg_types[1:]), subject.item
            )
        return _call_symbol(direct, indirect.method_of(module, machine.types, call.path, subject).symbol)

    return for_each_function(machine, receiver.metadata or Opaque(f"`{call.path.owner}`"), call_for)


def _callees(shim: ir.Function) -> list[Effect]:
    return [each for each in dict.fromkeys(shim.effects) if not is_helper(each)]


def _is_libm(call: Call) -> bool:
    """Its functions are long, and say nothing about who accesses what."""
    return call.path.segments[0].name == "libm" and _is_pure(call)


def _is_pure(call: Call) -> bool:
    """A function of `core` or `libm` that is given nothing but numbers."""
    path = call.path
    if path.owner:
        known = bool(path.trait and path.trait.in_core and call.machine.types.scalar(path.owner))
    else:
        known = path.segments[0].name == "libm" or (
            path.in_core and path.segments[1].name in _NUMERIC_MODULES
        )
    is_numeric = bool(call.args) and all(map(call.machine.types.scalar, call.arg_types))
    return known and is_numeric and not call.machine.program.is_users(call.symbol)


def _short(path: Path) -> str:
    owner = path.owner.name if isinstance(path.owner, Path) else path.owner
    return str(named(path.plain)) if owner is None else f"{owner}::{path.plain}"
