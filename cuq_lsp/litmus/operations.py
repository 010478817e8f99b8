"""What each instruction of a litmus test means."""

from dataclasses import dataclass
from enum import Enum

from cuq_lsp.kernel.stmt import Order, Scope, Strong
from cuq_lsp.litmus.syntax import Instruction, Label, LitmusError, Unsupported

Operand = int | str  # a string names a register


class Kind(Enum):
    """The values are the constructors of Coq's `kind`."""

    READ = "Read"
    WRITE = "Write"
    ATOM = "Atom"
    RED = "Red"


@dataclass(frozen=True)
class Compute:
    target: str
    addends: tuple[Operand, ...]


@dataclass(frozen=True)
class Access:
    kind: Kind
    strong: Strong | None
    location: str
    target: str | None = None
    function: str = "exch"  # how the operands and the old value give the new one
    operands: tuple[Operand, ...] = ()


@dataclass(frozen=True)
class Fence:
    strong: Strong


@dataclass(frozen=True)
class Barrier:
    waits: bool
    instance: int
    name: Operand = 0
    quorum: int | None = None


@dataclass(frozen=True)
class Jump:
    label: str
    left: Operand = 0
    right: Operand = 0
    if_equal: bool = True


Operation = Compute | Access | Fence | Barrier | Jump | Label


def decode(line: Instruction | Label) -> Operation:
    if isinstance(line, Label):
        return line
    match line.opcode.split("."), line.operands:
        case ["ld"], [str(target), value]:
            return Compute(target, (value,))
        case ["add"], [str(target), left, right]:
            return Compute(target, (left, right))
        case ["ld", *qualifiers], [str(target), str(location)]:
            return Access(Kind.READ, _strength(line, qualifiers, _LOAD_ORDERS), location, target)
        case ["st", *qualifiers], [str(location), value]:
            return Access(Kind.WRITE, _strength(line, qualifiers, _STORE_ORDERS), location, operands=(value,))
        case ["atom", *qualifiers, function], [str(target), str(location), *values] if _takes(
            function, values
        ):
            strong = _strong(line, qualifiers, _UPDATE_ORDERS)
            return Access(Kind.ATOM, strong, location, target, function, tuple(values))
        case ["red", *qualifiers, "add" | "sub" as function], [str(location), value]:
            return Access(
                Kind.RED, _strong(line, qualifiers, _UPDATE_ORDERS), location, None, function, (value,)
            )
        case ["fence", *qualifiers], []:
            return Fence(_strong(line, qualifiers, _FENCE_ORDERS))
        case ["bar", "cta", "sync" | "arrive" as how], [int(instance), *name] if len(name) < 2:
            return Barrier(how == "sync", instance, name[0] if name else 0)
        case ["bar", "cta", "sync" | "arrive" as how], [int(instance), identity, int(quorum)] if quorum > 0:
            return Barrier(how == "sync", instance, identity, quorum)
        case ["goto"], [str(label)]:
            return Jump(label)
        case ["beq" | "bne" as test], [left, right, str(label)]:
            return Jump(label, left, right, test == "beq")
        case ["ld" | "add" | "st" | "goto" | "beq" | "bne", *_], _:
            raise LitmusError(f"wrong operands for `{line.opcode}`")
    raise Unsupported(f"`{line.opcode}` with {len(line.operands)} operands")


_LOAD_ORDERS = ("relaxed", "acquire")
_STORE_ORDERS = ("relaxed", "release")
_UPDATE_ORDERS = ("relaxed", "acquire", "release", "acq_rel")
_FENCE_ORDERS = ("acquire", "release", "acq_rel", "sc")


def _takes(function: str, values: list[Operand]) -> bool:
    return len(values) == {"add": 1, "sub": 1, "exch": 1, "cas": 2}.get(function)


def _strength(line: Instruction, qualifiers: list[str], orders: tuple[str, ...]) -> Strong | None:
    return None if qualifiers == ["weak"] else _strong(line, qualifiers, orders)


def _strong(line: Instruction, qualifiers: list[str], orders: tuple[str, ...]) -> Strong:
    match qualifiers:
        case [order, "cta" | "gpu" | "sys" as scope] if order in orders:
            return Strong(Order(order), Scope[scope.upper()])
    raise Unsupported(f"the qualifiers of `{line.opcode}`")
