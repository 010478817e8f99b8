"""Gives one piece of inline PTX its registers, sites and shared arrays."""

import itertools
import re
from collections.abc import Iterator

from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.origin import Attribute, BufferOrigin, OrderingUse, Shape
from cuq_lsp.kernel.program import TENSOR_EXTENT, Box, Buffer, Space
from cuq_lsp.kernel.stmt import Assign, If, Load, Stmt, Unsupported, is_aligned
from cuq_lsp.kernel.walk import access_of, statements
from cuq_lsp.lower.backend import SCOPED_MODEL_SM
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.machine import Machine, Position
from cuq_lsp.lower.interpreter.primitive import dynamic_shared
from cuq_lsp.lower.interpreter.shared_arrays import Use
from cuq_lsp.lower.output.emitter import FIRST_LASTING
from cuq_lsp.lower.ptx import NotModelled, Variable, declared_in
from cuq_lsp.lower.values.model import ZERO, InBuffer, Pointer
from cuq_lsp.mir.flow import flow_of
from cuq_lsp.mir.types import named

_SHARED = re.compile(r"(?:\.extern\s+)?\.shared\s[^;\"]*;")
_LASTING = 16  # for each buffer; the last says whether the thread has declared it


class PtxHost:
    def __init__(self, machine: Machine, options: Attribute, has_met: bool) -> None:
        """`has_met`: the warp has come together for the matrix instruction, before a branch around it."""
        self._has_met = has_met
        self._machine = machine
        self._out = machine.out
        self._options = options
        self._declarations = itertools.count()
        self.register = machine.out.register
        self.shows_operands = machine.retry.shows_unwritten
        self.unfollowed = machine.out.unfollowed
        self.cluster = machine.cluster
        self.mapped = machine.out.mapped

    @property
    def marks_registers(self) -> bool:
        return self._out.marks_registers

    def start_marking(self) -> None:
        self._out.marks_registers = True

    def mapping(self, buffer: int) -> int:
        mapped = self._out.buffer(("mapped", buffer), Buffer(Space.SHARED), self._out.buffer_origins[buffer])
        self.mapped[mapped] = buffer
        return mapped

    def tensor(self, tensor_map: int, filled: int | None) -> tuple[Box, int]:
        origin = self._out.buffer_origins[tensor_map]
        box = self._out.boxes.get(origin.name)
        if box is None:
            if filled is not None:
                self._out.unstated_boxes[origin.name] = self.mapped.get(filled, filled)
            advice = f"write `// cuq: box {origin.name} = (64, 128) of f16`, with its extents and type"
            raise NotModelled(f"a tensor copy whose box is not stated ({advice})")
        others = set(self._out.tensors.values()) - {tensor_map}
        if any(self._out.buffer_origins[each].name == origin.name for each in others):
            raise NotModelled("a tensor copy through a copy of a tensor map")
        shape = Shape(box.element)
        for _ in box.extents:
            shape = Shape(shape.size * TENSOR_EXTENT, shape)
        tensor = Buffer(Space.GLOBAL, shape.size * TENSOR_EXTENT)
        described = BufferOrigin(origin.name, shape, indexed=True, span=origin.span)
        index = self._out.buffer(("tensor", tensor_map), tensor, described)
        self._out.tensors[index] = tensor_map
        return box, index

    def misalignment(self, buffer: int, boundary: int) -> Expr:
        pointers = self._machine.pointers
        if (self._out.buffer_origins[buffer].alignment or pointers.alignments.get(buffer, 1)) % boundary == 0:
            return Const(0)
        start = pointers.address(Pointer.to(InBuffer(buffer, in_window=True), ZERO))
        return Binary(Op.MOD, start.expr, Const(boundary))

    def tensor_memory(self, name: str, size: int) -> int:
        self._out.unspecified_bytes = "it uses tensor memory"
        origin = BufferOrigin(name, Shape(1), indexed=True, alignment=1)
        return self._out.buffer(("tensor memory", name), Buffer(Space.SHARED, size), origin)

    def doubt(self, reason: str) -> None:
        self._out.doubt = reason

    def token_register(self) -> int:
        self._out.starts_arbitrary[FIRST_LASTING - 1] = "an mbarrier's state"
        return FIRST_LASTING - 1

    def lasting_register(self, buffer: int, position: int) -> int:
        return FIRST_LASTING + _LASTING * buffer + position

    def emit(self, stmt: Stmt) -> None:
        """A thread's own variables become registers, which would hide these accesses from later checks."""
        for each in statements((stmt,)):
            hiding = Attribute.NOMEM if isinstance(each, Load) else Attribute.NOMEM | Attribute.READONLY
            access = access_of(each)
            if self._options & hiding and access and self.buffer(access.buffer).space is Space.LOCAL:
                raise Unmodelled("inline PTX that accesses a local variable, and whose options deny it")
        if not (self._has_met and is_aligned(stmt)):
            self._out.emit(stmt)

    def site(self, operation: str, ptx: str = "", attributes: Attribute = Attribute.NONE) -> int:
        if self._machine.program.compiled.backend.sm < SCOPED_MODEL_SM:
            attributes &= ~Attribute.UNALIGNED  # older targets treat every barrier as aligned
        attributes |= self._options if ptx else Attribute.NONE
        return self._out.site(operation, ptx, self._ordering_given(), attributes=attributes)

    def buffer(self, index: int) -> Buffer:
        return self._out.buffers[index]

    def unspecified(self, name: str, size: int) -> int:
        origin = BufferOrigin(name, Shape(1), indexed=True, alignment=1)
        return self._out.buffer(("unspecified", name), Buffer(Space.GLOBAL, size), origin)

    def declare(self, variable: Variable, in_braces: bool) -> int:
        machine, arrays = self._machine, self._machine.retry.shared
        if variable.size is None:
            buffer = self._array(variable, None)
        else:
            use = self._use(variable, in_braces)
            buffer = self._array(variable, arrays.array_of(use))
            if reason := arrays.unsettled.get(variable):
                self._refuse_repeats(use, buffer, reason)
        if not in_braces:
            machine.ptx_variables.setdefault(variable.name, {})[tuple(machine.position.calls())] = buffer
        return buffer

    def lookup(self, name: str) -> int | None:
        """Another function's declaration is in scope, and hides the module's, only if LLVM inlines."""
        declared = self._machine.ptx_variables.get(name, {})
        if (own := declared.get(tuple(self._machine.position.calls()))) is not None:
            return own
        in_module = (
            self._array(each, each) for each in _module_variables(self._machine) if each.name == name
        )
        candidates = {*declared.values(), *in_module}
        if len(candidates) > 1:
            raise NotModelled(f"`{name}` in inline PTX, which could be any of several shared arrays")
        return next(iter(candidates), None)

    def _array(self, variable: Variable, identity: object) -> int:
        if variable.size is None:
            buffer = dynamic_shared(self._machine, variable.name, named("u8"))
            self._machine.pointers.alignments.setdefault(buffer, variable.alignment)
            return buffer
        arrays, span = self._machine.retry.shared, self._machine.position.spans()[0]
        was_asked = variable in arrays.settled or variable in arrays.unsettled
        origin = BufferOrigin(
            variable.name,
            Shape(1),
            indexed=True,
            span=span,
            depends_on_optimiser=was_asked,
            alignment=variable.alignment,
        )
        return self._out.buffer(("ptx", identity), Buffer(Space.SHARED, variable.size), origin)

    def _use(self, variable: Variable, in_braces: bool) -> Use:
        position, ordinal = self._machine.position, next(self._declarations)
        instance, span = position.frame.instance, position.spans()[0]
        generics = tuple(instance.generics.items())
        identities = (
            (position.frame.number, position.block, ordinal),  # every call is inlined
            (instance.body, generics, position.block, ordinal),  # only the calls that this MIR has remain
            (span, generics, *(call.callee for call in position.calls()[:1]), ordinal),  # none is inlined
            (span, ordinal),  # and the instances of a generic function are merged
            (),
        )
        return Use(variable, in_braces, _is_in_loop(position), identities)

    def _refuse_repeats(self, use: Use, buffer: int, reason: str) -> None:
        """What a thread does until it declares the variable again is still searched."""
        refusal = Unsupported(self._out.site(f"which shared array `{use.variable.name}` is here: {reason}"))
        if self._machine.retry.shared.is_first(use):
            flag = self.lasting_register(buffer, _LASTING - 1)
            self._out.emit(If(self._out.site("branch"), Var(flag), (refusal,)))
            self._out.emit(Assign(flag, Const(1)))
        else:
            self._out.emit(refusal)

    def _ordering_given(self) -> list[OrderingUse]:
        """A library that wraps an atomic instruction first looks at the `Ordering` written in its call."""
        machine = self._machine
        calls = [span for span in machine.position.spans() if machine.program.compiled.is_editable(span.file)]
        uses = (use for use in machine.out.point.orderings if use.name)
        return [use for use in uses if use.span and any(call.contains(use.span) for call in calls)][-1:]


def _is_in_loop(position: Position | None) -> bool:
    if position is None:
        return False
    outside_loops = flow_of(position.frame.instance.body).region.steps
    return position.block not in outside_loops or _is_in_loop(position.frame.caller)


def _module_variables(machine: Machine) -> Iterator[Variable]:
    """Those of `global_asm!`, which MIR leaves out."""
    return (each for text in _SHARED.findall(machine.program.module.assembly) for each in declared_in(text))
