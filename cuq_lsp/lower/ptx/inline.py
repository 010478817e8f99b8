"""Lowers each piece of inline PTX in a kernel."""

import re
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from functools import partial

from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.stmt import Assume, Because, Return, Unsupported
from cuq_lsp.lower.ptx import (
    arithmetic,
    cancellation,
    clusters,
    control,
    copies,
    fences,
    gates,
    matrices,
    meetings,
    memory,
    tensor_memory,
    warpgroups,
)
from cuq_lsp.lower.ptx.frame import Frame, Register, not_modelled
from cuq_lsp.lower.ptx.host import Address, Host, NotModelled, Value
from cuq_lsp.lower.ptx.shared import VECTOR_LENGTHS, variables_of
from cuq_lsp.lower.ptx.syntax import Declaration, Instruction, Name, parse

_MOST_COPIES = 4096
_COMPILERS_REGISTER = re.compile(r"%(r[sdq]?|fd?)[1-9]\d*")  # what LLVM writes for an operand


def _trap(frame: Frame, instruction: Instruction) -> None:
    frame.statements.append(Assume(frame.site(instruction, "trap"), Const(0), Because.PANIC))


_INSTRUCTIONS: dict[str, Callable[[Frame, Instruction], None]] = {
    **dict.fromkeys(arithmetic.PURE, arithmetic.compute),
    **dict.fromkeys(("ld", "ldu"), memory.load),
    "st": memory.store,
    **dict.fromkeys(("atom", "red"), memory.update),
    **dict.fromkeys(("fence", "membar"), fences.fence),
    **dict.fromkeys(("bar", "barrier"), meetings.barrier),
    "shfl": meetings.shuffle,
    "vote": meetings.vote,
    "match": meetings.match,
    "redux": meetings.reduce,
    "elect": meetings.elect,
    "activemask": meetings.active_mask,
    "mbarrier": gates.mbarrier,
    "cp": copies.copy,
    "clusterlaunchcontrol": cancellation.launch_control,
    "mapa": clusters.map_address,
    "getctarank": clusters.rank_of,
    "griddepcontrol": clusters.grid_dependency,
    "ldmatrix": matrices.load,
    "stmatrix": matrices.store,
    "movmatrix": matrices.move,
    "mma": matrices.multiply,
    "wgmma": warpgroups.wgmma,
    "setmaxnreg": partial(matrices.align, operation="`setmaxnreg`"),
    "tcgen05": tensor_memory.tcgen05,
    "trap": _trap,
    "exit": lambda frame, _: frame.statements.append(Return()),
    **dict.fromkeys(
        ("nanosleep", "prefetch", "prefetchu", "applypriority", "pmevent"), lambda _frame, _instruction: None
    ),
}


def lower_ptx(
    host: Host,
    template: str,
    inputs: Mapping[int, Value | None],
    outputs: Collection[int],
    widths: Mapping[int, int] | None = None,
) -> dict[int, Value]:
    """Emits the statements, or one `Unsupported`, and gives the value of each output operand.

    An input of None is unknown, and so are the bits of one above its entry in `widths`. The caller wraps an
    integer result to its type.
    """
    frame = _frame(host, inputs, outputs, widths or {})
    try:
        control.lower_items(frame, parse(template), partial(_item, frame))
    except (NotModelled, RecursionError) as problem:
        reason = str(problem) if isinstance(problem, NotModelled) else "inline PTX that nests too deeply"
        frame = _frame(host, {}, outputs, {})
        frame.statements.append(Unsupported(host.site(reason)))
    results = {index: frame.named(f"${index}") for index in sorted(outputs)}
    for stmt in (*frame.prologue, *frame.statements):
        host.emit(stmt)
    return results


def _frame(
    host: Host, inputs: Mapping[int, Value | None], outputs: Collection[int], widths: Mapping[int, int]
) -> Frame:
    frame = Frame(host, ChainMap())
    for index in sorted({*inputs, *outputs}):
        register = frame.names[f"${index}"] = Register(host.register())
        if (value := inputs.get(index)) is not None:
            frame.write(Name(f"${index}"), value)
            register.constant = value.value if isinstance(value, Const) else None
        register.bits, register.is_input_only = widths.get(index, register.bits), index not in outputs
    return frame


def _item(frame: Frame, item: Instruction | Declaration) -> None:
    if isinstance(item, Declaration):
        _declare(frame, item)
    elif item.opcode in _INSTRUCTIONS:
        _INSTRUCTIONS[item.opcode](frame, item)
    else:
        raise not_modelled(item)


def _declare(frame: Frame, declaration: Declaration) -> None:
    directives, host = declaration.directives, frame.host
    if "shared" in directives:
        for variable in variables_of(declaration):
            buffer = host.declare(variable, len(frame.names.maps) > 1)
            frame.names[variable.name] = Address(buffer, Const(0), in_window=True)
    elif directives[0] == "reg" and not VECTOR_LENGTHS.keys() & directives:
        for declared in declaration.names:
            suffixes = [""] if declared.copies is None else range(min(declared.copies, _MOST_COPIES))
            names = [f"{declared.name}{n}" for n in suffixes]
            if "$0" in frame.names and any(map(_COMPILERS_REGISTER.fullmatch, names)):
                raise NotModelled(f"the register `{declared.name}` in inline PTX, which may hide an operand")
            is_predicate = "pred" in directives
            frame.names.update({name: Register(host.register(), is_predicate=is_predicate) for name in names})
    elif directives[0] != "pragma":
        raise NotModelled(f"the PTX directive `.{directives[0]}`")
