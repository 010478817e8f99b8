"""Lowers each piece of inline PTX in a kernel."""

import math
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial

from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.stmt import Assume, Because, Return, Unsupported
from cuq_lsp.lower.ptx import arithmetic, control, meetings, memory
from cuq_lsp.lower.ptx.frame import Frame, Register, not_modelled
from cuq_lsp.lower.ptx.host import Address, Host, NotModelled, Value
from cuq_lsp.lower.ptx.syntax import Braces, Declaration, Declared, Instruction, Item, Label, Name, parse
from cuq_lsp.lower.ptx.types import types_among

_MOST_COPIES = 4096
_VECTOR_LENGTHS = {"v2": 2, "v4": 4}


def _trap(frame: Frame, instruction: Instruction) -> None:
    frame.statements.append(Assume(frame.site(instruction, "trap"), Const(0), Because.PANIC))


_INSTRUCTIONS: dict[str, Callable[[Frame, Instruction], None]] = {
    **dict.fromkeys(arithmetic.PURE, arithmetic.compute),
    **dict.fromkeys(("ld", "ldu"), memory.load),
    "st": memory.store,
    **dict.fromkeys(("atom", "red"), memory.update),
    **dict.fromkeys(("fence", "membar"), memory.fence),
    **dict.fromkeys(("bar", "barrier"), meetings.barrier),
    "shfl": meetings.shuffle,
    "vote": meetings.vote,
    "match": meetings.match,
    "redux": meetings.reduce,
    "elect": meetings.elect,
    "trap": _trap,
    "exit": lambda frame, _: frame.statements.append(Return()),
    **dict.fromkeys(("nanosleep", "prefetch", "prefetchu", "pmevent"), lambda _frame, _instruction: None),
}


class InlinePtx:
    """Make one for each kernel: a shared variable declared outside braces is seen by later pieces."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._variables: dict[str, Register | Address] = {}
        self._buffers: dict[Hashable, int] = {}

    def lower(
        self,
        template: str,
        inputs: Mapping[int, Value | None],
        outputs: Collection[int],
        place: Hashable = None,
    ) -> dict[int, Value]:
        """Emits the statements, or one `Unsupported`, and gives the value of each output operand.

        An input of None is unknown. The caller wraps an integer result to its type. `place` tells
        apart equal templates, each of which has its own copy of what it declares inside braces.
        """
        frame = self._frame(inputs, outputs)
        try:
            control.structure(frame, parse(template), {}, partial(self._item, frame, (template, place)))
        except (NotModelled, RecursionError) as problem:
            reason = str(problem) if isinstance(problem, NotModelled) else "inline PTX that nests too deeply"
            frame = self._frame({}, outputs)
            frame.statements.append(Unsupported(self._host.site(reason)))
        results = {index: frame.named(f"${index}") for index in sorted(outputs)}
        for stmt in (*frame.prologue, *frame.statements):
            self._host.emit(stmt)
        return results

    def _frame(self, inputs: Mapping[int, Value | None], outputs: Collection[int]) -> Frame:
        frame = Frame(self._host, ChainMap({}, self._variables))
        for index in sorted({*inputs, *outputs}):
            register = frame.names[f"${index}"] = Register(self._host.register())
            if (value := inputs.get(index)) is not None:
                frame.write(Name(f"${index}"), value)
                register.constant = value.value if isinstance(value, Const) else None
        return frame

    def _item(self, frame: Frame, place: Hashable, item: Item, targets: control.Targets) -> None:
        if isinstance(item, Instruction):
            with control.guarded(frame, item):
                _instruction(frame, item, targets)
        elif isinstance(item, Declaration):
            self._declare(frame, place, item)
        elif isinstance(item, Braces):
            frame.names = frame.names.new_child()
            visible = {name: label for name, label in targets.items() if Label(name) not in item.items}
            control.structure(frame, item.items, visible, partial(self._item, frame, (place, item)))
            frame.names = frame.names.parents

    def _declare(self, frame: Frame, place: Hashable, declaration: Declaration) -> None:
        directives = declaration.directives
        if "shared" in directives:
            for declared in declaration.names:
                self._declare_shared(frame, place, directives, declared)
        elif directives[0] == "reg" and not _VECTOR_LENGTHS.keys() & directives:
            for declared in declaration.names:
                suffixes = [""] if declared.copies is None else range(min(declared.copies, _MOST_COPIES))
                frame.names.update({f"{declared.name}{n}": Register(self._host.register()) for n in suffixes})
        elif directives[0] != "pragma":
            raise NotModelled(f"the PTX directive `.{directives[0]}`")

    def _declare_shared(
        self, frame: Frame, place: Hashable, directives: tuple[str, ...], declared: Declared
    ) -> None:
        types = types_among(directives)
        if not types or any(length is not None and length <= 0 for length in declared.dimensions):
            raise NotModelled(f"the declaration of `{declared.name}` in inline PTX")
        size = None
        if "extern" not in directives and None not in declared.dimensions:
            lengths = [
                *filter(None, declared.dimensions),
                *(_VECTOR_LENGTHS.get(name, 1) for name in directives),
            ]
            size = types[0].bits // 8 * math.prod(lengths)
        in_braces = len(frame.names.maps) > 2
        key = (declared.name, size, place if in_braces else None)
        if key not in self._buffers:
            self._buffers[key] = self._host.shared(declared.name, size)
        (frame.names if in_braces else self._variables)[declared.name] = Address(self._buffers[key], Const(0))


def _instruction(frame: Frame, instruction: Instruction, targets: control.Targets) -> None:
    if instruction.opcode == "bra":
        control.branch(frame, instruction, targets)
    elif instruction.opcode in _INSTRUCTIONS:
        _INSTRUCTIONS[instruction.opcode](frame, instruction)
    else:
        raise not_modelled(instruction)
