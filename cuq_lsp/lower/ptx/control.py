"""Guards, labels and branches, as nested blocks and loops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.stmt import Assign, Block, Exit, Loop
from cuq_lsp.lower.ptx.frame import Frame, not_modelled
from cuq_lsp.lower.ptx.syntax import Instruction, Item, Label, Name
from cuq_lsp.lower.ptx.types import PREDICATE

# For each PTX label that can be reached from here, the `Block` whose exit leads there.
Targets = Mapping[str, int]
LowerItem = Callable[[Item, Targets], None]
_FIRST_LABEL = 1 << 21  # above those of the Rust code around, whose exits are counted by label


def structure(frame: Frame, items: Sequence[Item], targets: Targets, lower_item: LowerItem) -> None:
    """Branches must nest: one into the middle of a loop finds no target, and is refused."""
    position = 0
    while position < len(items):
        rest = items[position:]
        loop_end = _loop_end(rest)
        if ahead := _farthest_label(rest, max(loop_end, 1), targets):
            end, name = ahead
            label = _new_label(frame)
            with frame.nested(partial(Block, label)):
                structure(frame, rest[:end], {**targets, name: label}, lower_item)
            position += end
        elif loop_end:
            _loop(frame, rest[:loop_end], targets, lower_item)
            position += loop_end
        else:
            lower_item(rest[0], targets)
            position += 1


def guarded(frame: Frame, instruction: Instruction) -> AbstractContextManager[None]:
    if instruction.guard is None:
        return nullcontext()
    return frame.when(frame.number(instruction.guard, PREDICATE))


@contextmanager
def counting(frame: Frame, times: Expr) -> Iterator[Var]:
    """Repeats the statements made meanwhile, and gives their counter, which starts at 0."""
    counter, leave = frame.hold(ZERO), _new_label(frame)
    with frame.nested(partial(Block, leave)), frame.nested(partial(Loop, frame.host.site("loop"))):
        with frame.when(Binary(Op.LE, times, counter)):
            frame.statements.append(Exit(leave))
        yield counter
        frame.statements.append(Assign(counter.index, Binary(Op.ADD, counter, Const(1))))


def branch(frame: Frame, instruction: Instruction, targets: Targets) -> None:
    destination = _destination(instruction)
    if destination not in targets:
        raise not_modelled(instruction, " into or out of the middle of other code")
    frame.statements.append(Exit(targets[destination]))


def _loop(frame: Frame, items: Sequence[Item], targets: Targets, lower_item: LowerItem) -> None:
    head = items[0]
    assert isinstance(head, Label)
    leave, again = _new_label(frame), _new_label(frame)
    with (
        frame.nested(partial(Block, leave)),
        frame.nested(partial(Loop, frame.host.site("loop"))),
        frame.nested(partial(Block, again)),
    ):
        structure(frame, items[1:], {**targets, head.name: again}, lower_item)
        frame.statements.append(Exit(leave))


def _new_label(frame: Frame) -> int:
    return _FIRST_LABEL + frame.host.register()


def _destination(item: Item) -> str:
    match item:
        case Instruction(operands=[Name(label)]) if item.opcode == "bra":
            return label
    return ""


def _loop_end(items: Sequence[Item]) -> int:
    """Just past the last branch back to the first item; 0 if there is none."""
    head = items[0]
    if not isinstance(head, Label):
        return 0
    return max((end for end, item in enumerate(items, 1) if _destination(item) == head.name), default=0)


def _farthest_label(items: Sequence[Item], end: int, targets: Targets) -> tuple[int, str] | None:
    """The label that closes the outermost block that must open before `items[:end]`."""
    wanted = {_destination(item) for item in items[:end]} - {*targets}
    found = None
    for position, item in enumerate(items[end:], end):
        if isinstance(item, Label) and item.name in wanted:
            found = position, item.name
            wanted = {_destination(earlier) for earlier in items[:position]} - {*targets}
    return found
