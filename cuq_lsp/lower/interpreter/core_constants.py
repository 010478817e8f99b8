"""The constants of `core`, whose values MIR does not print."""

import math
import sys

from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine
from cuq_lsp.lower.program.builtin_types import SCALARS
from cuq_lsp.lower.values.model import ISIZE, Opaque, Value, constant
from cuq_lsp.mir.types import BoundType, ClosureType, Path, PointerType, Type, named

_PI, _LN_2, _LN_10 = math.pi, math.log(2), math.log(10)
_REAL = {
    **{"PI": _PI, "TAU": math.tau, "E": math.e, "SQRT_2": math.sqrt(2), "FRAC_1_SQRT_2": math.sqrt(0.5)},
    **{f"FRAC_PI_{n}": _PI / n for n in (2, 4, 8)},
    **{
        "FRAC_PI_3": 1.0471975511965979,
        "FRAC_PI_6": 0.5235987755982989,
        "FRAC_2_SQRT_PI": 1.1283791670955126,
    },
    **{"FRAC_1_PI": 1 / _PI, "FRAC_2_PI": 2 / _PI, "LN_2": _LN_2, "LN_10": _LN_10},
    **{
        "LOG2_E": math.log2(math.e),
        "LOG10_E": math.log10(math.e),
        "LOG2_10": math.log2(10),
        "LOG10_2": math.log10(2),
    },
    **{"INFINITY": math.inf, "NEG_INFINITY": -math.inf},
}
_LIMITS = {
    32: {"MAX": (2 - 2**-23) * 2**127, "MIN_POSITIVE": 2**-126, "EPSILON": 2**-23},
    64: {"MAX": sys.float_info.max, "MIN_POSITIVE": sys.float_info.min, "EPSILON": sys.float_info.epsilon},
}
_FRACTION_BITS = {32: 23, 64: 52}


def core_constant(machine: Machine, path: Path) -> tuple[Value, Type] | None:
    """The value and its type."""
    if path.owner and path.trait and path.trait.name == "SizedTypeProperties":
        return _size_property(machine, path.name, path.owner)
    subject = _owner(path) if path.in_core else path.parent if path.parent.plain in SCALARS else None
    kind = machine.types.scalar(subject) if subject else None
    if subject is None or kind is None:
        return None
    if path.name == "BITS":
        return constant(kind.bits, SCALARS["u32"]), named("u32")
    if kind.is_float:
        return _float_constant(path.name, kind, subject)
    is_non_zero = isinstance(subject, Path) and subject.name == "NonZero"
    least = 1 if is_non_zero and not kind.signed else kind.lowest
    value = {"MIN": least, "MAX": 0x10FFFF if subject == named("char") else kind.highest}.get(path.name)
    return None if value is None else (constant(value, kind), subject)


def _owner(path: Path) -> Type | None:
    """Reads `num::<impl u32>::MAX`, `u32::MAX`, `f32::consts::PI` and `NonZero::<u8>::MAX`."""
    parent = path.parent
    if parent.arguments:
        first = parent.arguments[0]
        return first.bounds[0] if isinstance(first, BoundType) and first.bounds else parent
    return named(path.segments[1].name)


def _float_constant(name: str, kind: Scalar, subject: Type) -> tuple[Value, Type] | None:
    if kind.bits not in _LIMITS:
        return None
    limits, fraction = _LIMITS[kind.bits], _FRACTION_BITS[kind.bits]
    sign = 1 << kind.bits - 1
    masks = {"SIGN_MASK": sign, "MAN_MASK": (1 << fraction) - 1, "EXP_MASK": sign - (1 << fraction)}
    if name in masks:
        return constant(masks[name], Scalar(kind.bits)), named(f"u{kind.bits}")
    if name == "NAN":
        return constant(masks["EXP_MASK"] | 1 << fraction - 1, kind), subject
    value = {**_REAL, **limits, "MIN": -limits["MAX"]}.get(name)
    return None if value is None else (constant(to_bits(value, kind.bits), kind), subject)


def _size_property(machine: Machine, name: str, subject: Type) -> tuple[Value, Type] | None:
    result = named("bool" if name == "IS_ZST" else "usize")
    try:
        layout = machine.layouts.of(subject)
    except Unmodelled as problem:
        if name == "IS_ZST" and not isinstance(subject, ClosureType) and _surely_has_size(machine, subject):
            return constant(0, SCALARS["bool"]), result
        return Opaque(str(problem)), result
    most = ISIZE.highest // layout.size if layout.size else SCALARS["usize"].highest
    values = {"SIZE": layout.size, "ALIGN": layout.align, "ALIGNMENT": layout.align, "MAX_SLICE_LEN": most}
    value = int(layout.size == 0) if name == "IS_ZST" else values.get(name)
    return None if value is None else (constant(value, SCALARS[result.name]), result)


def _surely_has_size(machine: Machine, subject: Type) -> bool:
    unit, count = machine.types.flat(subject)
    if count == 0 or machine.types.scalar(unit) or isinstance(unit, PointerType):
        return count != 0
    definition = machine.types.definition(unit)
    variants = list(definition.variants.values()) if definition else [()]
    return any(_surely_has_size(machine, field) for fields in variants for _, field in fields)
