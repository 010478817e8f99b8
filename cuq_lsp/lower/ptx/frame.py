"""The registers and names of one piece of inline PTX, and the statements made for it."""

import math
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from cuq_lsp.kernel.expr import Binary, Const, Expr, Geometry, Op, Special, Var, Wrap, rank_in_cluster
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.origin import REGISTER_WRITE, Attribute
from cuq_lsp.kernel.program import WARP_SIZE
from cuq_lsp.kernel.stmt import Assign, AsyncOperation, Body, Havoc, If, Operate, Stmt
from cuq_lsp.kernel.walk import variables
from cuq_lsp.lower.ptx.host import Address, Host, NotModelled, Value
from cuq_lsp.lower.ptx.lanes import LANE, LANE_MASKS
from cuq_lsp.lower.ptx.syntax import Instruction, Name, Operand, Pair, Vector
from cuq_lsp.lower.ptx.types import Type

_GEOMETRY = {
    "tid": Geometry.THREAD_IDX,
    "ntid": Geometry.BLOCK_DIM,
    "ctaid": Geometry.BLOCK_IDX,
    "nctaid": Geometry.GRID_DIM,
}
_SPECIAL: dict[str, Expr] = {
    "WARP_SZ": Const(WARP_SIZE),
    "%laneid": LANE,
    **{f"%lanemask_{relation}": mask for relation, mask in LANE_MASKS.items()},
    **{
        f"%{name}.{letter}": Special(geometry, axis)
        for name, geometry in _GEOMETRY.items()
        for axis, letter in enumerate("xyz")
    },
}
_UNPREDICTABLE = re.compile(
    r"%(n?warpid|n?smid|gridid|clock(_hi|64)?|globaltimer(_lo|_hi)?|pm\d(_64)?|envreg\d+|\w+_smem_size"
    r"|n?cluster[\w.]+|is_explicit_cluster)"
)
_WIDEST = 128


@dataclass
class Register:
    """Which buffer an address belongs to is known statically; the register holds the offset."""

    index: int
    address: Address | None = None
    written: bool = False
    constant: int | None = None  # what an input or a literal gave it, until it is overwritten
    bits: int = _WIDEST  # those above an input operand's own are undefined
    is_input_only: bool = False
    is_predicate: bool = False

    @property
    def value(self) -> Value:
        return self.address or Var(self.index)


@dataclass
class Frame:
    host: Host
    names: ChainMap[str, Register | Address]
    statements: list[Stmt] = field(default_factory=list)
    prologue: list[Stmt] = field(default_factory=list)  # gives registers their unknown first values
    conditional: bool = False  # whether the current instruction may be skipped or repeated

    def value(self, operand: Operand, type_: Type) -> Value:
        if isinstance(operand, float) and math.isnan(operand):
            return self.arbitrary("the bits of a NaN", type_.bits)
        if isinstance(operand, int | float):
            if type_.kind == "f" or (isinstance(operand, float) and type_.bits in (32, 64)):
                return Const(to_bits(float(operand), type_.bits))
            if isinstance(operand, int):
                return type_.view(Const(operand))
        if not isinstance(operand, Name):
            raise NotModelled("an operand of inline PTX that is not a register or a number")
        value = self.named(operand.text)
        if isinstance(value, Address):
            return type_.view(self.arbitrary("the bits of an address")) if value.encoding else value
        if isinstance(register := self.names.get(operand.text), Register) and register.bits < type_.bits:
            above = self.arbitrary("the upper bits of a register that holds a narrower operand")
            value = Binary(Op.ADD, value, Binary(Op.MUL, above, Const(1 << register.bits)))
        return Binary(Op.EQ, value, Const(0)) if operand.negated else type_.view(value)

    def address(self, operand: Operand) -> Address | None:
        """Also one that is encoded, which `value` takes for a number."""
        value = self.named(operand.text) if isinstance(operand, Name) and operand.text != "_" else None
        return value if isinstance(value, Address) else None

    def number(self, operand: Operand, type_: Type) -> Expr:
        """An address could be any number."""
        value = self.value(operand, type_)
        return type_.view(self.arbitrary("the bits of an address")) if isinstance(value, Address) else value

    def write(self, operand: Operand, value: Value, is_in_flight: bool = False) -> None:
        if operand == Name("_"):
            return
        register = self.names.get(operand.text) if isinstance(operand, Name) else None
        if not isinstance(operand, Name) or not isinstance(register, Register):
            raise NotModelled("inline PTX that writes to a register that it does not declare")
        if register.is_input_only:
            raise NotModelled("inline PTX that writes to an operand which is only an input")
        address = replace(value, offset=Var(register.index)) if isinstance(value, Address) else None
        if self.conditional and register.written and register.address != address:
            raise NotModelled("inline PTX that chooses between addresses")
        if register.written and self.host.marks_registers and not isinstance(value, Address):
            continues = is_in_flight or variables(value) == {register.index}
            change = Binary(Op.EQ, Var(register.index), value if continues else Const(0))
            self.statements.append(If(self.host.site(REGISTER_WRITE), change, ()))
        if self.conditional and not register.written:
            self._leave_unset(operand.text, register)
        register.address, register.written = address, True
        match value:
            case Wrap(bits, False, Const(number)) if not self.conditional:
                register.constant = number % (1 << bits)
            case _:
                register.constant = None
        register.bits = register.bits if self.conditional else _WIDEST
        self.statements.append(Assign(register.index, value.offset if isinstance(value, Address) else value))

    def constant(self, operand: Operand) -> int | None:
        """In branches and loops only of an input, since a later write to another may come first."""
        register = self.names.get(operand.text) if isinstance(operand, Name) else None
        if isinstance(register, Register) and (register.is_input_only or not self.conditional):
            return register.constant
        return operand if isinstance(operand, int) else None

    def is_predicate(self, operand: Operand) -> bool:
        register = self.names.get(operand.text) if isinstance(operand, Name) else None
        return isinstance(register, Register) and register.is_predicate

    def hold(self, value: Expr) -> Var:
        """Keeps a value from later writes to the registers that it reads."""
        return self.result(lambda target: Assign(target, value))

    def result(self, make: Callable[[int], Stmt]) -> Var:
        target = self.host.register()
        self.statements.append(make(target))
        return Var(target)

    def arbitrary(self, what: str, bits: int = _WIDEST) -> Var:
        return self.result(lambda target: Havoc(self.host.site(what), target, bits))

    def write_in_flight(self, instruction: Instruction, what: str, targets: Iterable[Operand]) -> None:
        """Results that only a wait makes ready. `lower/accumulators.py` follows them."""
        self.host.start_marking()
        for target in targets:
            result = self.result(partial(Havoc, self.site(instruction, what), bits=32))
            self.write(target, result, is_in_flight=True)

    def registers_in(self, operands: Iterable[Operand]) -> list[Var]:
        """Those that have been written."""
        parts = (part for each in operands for part in parts_of(each))
        named = (self.names.get(part.text) for part in parts if isinstance(part, Name))
        return [Var(each.index) for each in named if isinstance(each, Register) and each.written]

    def use(self, *operands: Operand) -> None:
        """Shows `lower/accumulators.py` a read whose effect is not followed. The simplifier drops it."""
        for register in self.registers_in(operands):
            self.hold(Binary(Op.EQ, register, Const(0)))
            self.host.unfollowed.append(register)

    def site(self, instruction: Instruction, operation: str, attributes: Attribute = Attribute.NONE) -> int:
        return self.host.site(operation, instruction.mnemonic, attributes)

    def operate(
        self, instruction: Instruction, words: str, operation: AsyncOperation, *operands: Expr
    ) -> None:
        self.statements.append(Operate(self.site(instruction, words), operation, operands))

    def when(self, condition: Expr) -> AbstractContextManager[None]:
        return self.nested(partial(If, self.host.site("branch"), condition))

    @contextmanager
    def nested(self, wrap: Callable[[Body], Stmt]) -> Iterator[None]:
        """Puts the statements made meanwhile inside a branch, loop or block."""
        outer = self.statements, self.conditional
        self.statements, self.conditional = [], True
        yield
        body = tuple(self.statements)
        self.statements, self.conditional = outer
        self.statements.append(wrap(body))

    def named(self, name: str) -> Value:
        known = self.names.get(name)
        if isinstance(known, Register):
            if not known.written:
                self._leave_unset(name, known)
            return known.value
        if known is not None:
            return known
        if name in _SPECIAL:
            return _SPECIAL[name]
        if self.host.cluster and (value := _cluster_registers(self.host.cluster).get(name)):
            return value
        if _UNPREDICTABLE.fullmatch(name):
            return self.arbitrary(f"`{name}`")
        if (buffer := self.host.lookup(name)) is not None:
            return Address(buffer, Const(0), in_window=True)
        raise NotModelled(f"`{name}`, which this inline PTX does not declare")

    def _leave_unset(self, name: str, register: Register) -> None:
        site = self.host.site(f"`{name}`, which inline PTX may leave unset")
        self.prologue.append(Havoc(site, register.index, _WIDEST))
        register.written = True


def _cluster_registers(size: int) -> dict[str, Expr]:
    """Of a cluster that lies along x."""
    rank, blocks = rank_in_cluster(size), Const(size)
    values: dict[str, Expr] = {"%cluster_ctarank": rank, "%cluster_nctarank": blocks}
    for axis, letter in enumerate("xyz"):
        values[f"%cluster_ctaid.{letter}"] = Const(0) if axis else rank
        values[f"%cluster_nctaid.{letter}"] = Const(1) if axis else blocks
        for name, geometry in (("clusterid", Geometry.BLOCK_IDX), ("nclusterid", Geometry.GRID_DIM)):
            whole = Special(geometry, axis)
            values[f"%{name}.{letter}"] = whole if axis else Binary(Op.DIV, whole, blocks)
    return values


def parts_of(operand: Operand) -> tuple[Operand, ...]:
    if isinstance(operand, Pair):
        return operand.value, operand.predicate
    return operand.elements if isinstance(operand, Vector) else (operand,)


def operands_of(instruction: Instruction, count: int) -> tuple[Operand, ...]:
    if len(instruction.operands) != count:
        raise not_modelled(instruction, f" with {len(instruction.operands)} operands")
    return instruction.operands


def not_modelled(instruction: Instruction, detail: str = "") -> NotModelled:
    return NotModelled(f"the PTX instruction `{instruction.mnemonic}`{detail}")
