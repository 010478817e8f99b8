"""Guards, labels and branches, as nested blocks and loops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.stmt import Assign, Block, Exit, Loop
from cuq_lsp.lower.errors import CannotLower
from cuq_lsp.lower.output.graph import Branch, Node, successors
from cuq_lsp.lower.output.structure import structure
from cuq_lsp.lower.ptx.frame import Frame, not_modelled
from cuq_lsp.lower.ptx.host import NotModelled
from cuq_lsp.lower.ptx.syntax import Braces, Declaration, Instruction, Item, Label, Name
from cuq_lsp.lower.ptx.types import PREDICATE
from cuq_lsp.mir.flow import Graph
from cuq_lsp.mir.syntax import MirError

LowerItem = Callable[[Instruction | Declaration], None]
_FIRST_LABEL = 1 << 21  # above those of the Rust code around, whose exits are counted by label


def lower_items(frame: Frame, items: Sequence[Item], lower_item: LowerItem) -> None:
    entry, jumps = Node(frame.statements), _count_jumps(items)
    _GraphBuilder(frame, entry, jumps, lower_item).add(items, {})
    if not jumps:
        return
    leave = _new_label(frame)
    try:
        for header in Graph(entry, successors).loops:
            header.loop_site = frame.host.site("loop")
        frame.statements = [Block(leave, structure(entry, Exit(leave), partial(_new_label, frame)))]
    except (MirError, CannotLower):
        raise NotModelled("inline PTX whose `bra` enters a loop midway, or nests too deeply") from None


class _GraphBuilder:
    def __init__(self, frame: Frame, entry: Node, jumps: int, lower_item: LowerItem) -> None:
        self._frame, self._node, self._jumps_left, self._lower_item = frame, entry, jumps, lower_item

    def add(self, items: Sequence[Item], outer: Mapping[str, Node]) -> None:
        frame, names = self._frame, [item.name for item in items if isinstance(item, Label)]
        if len(set(names)) < len(names):
            raise NotModelled("inline PTX that defines a label twice")
        labels = {**outer, **{name: Node() for name in names}}
        for item in items:
            if isinstance(item, Braces):
                frame.names = frame.names.new_child()
                self.add(item.items, labels)
                frame.names = frame.names.parents
            elif isinstance(item, Label):
                self._end(labels[item.name], labels[item.name])
            elif isinstance(item, Declaration):
                self._lower_item(item)
            else:
                self._instruction(item, labels)

    def _instruction(self, instruction: Instruction, labels: Mapping[str, Node]) -> None:
        frame, following = self._frame, Node()
        guard = None if instruction.guard is None else frame.number(instruction.guard, PREDICATE)
        match instruction.opcode, instruction.operands:
            case "bra", [Name(label)] if label in labels and guard is None:
                self._end(labels[label], following)
            case "bra", [Name(label)] if label in labels and guard is not None:
                site, negated = frame.host.site("branch"), Binary(Op.EQ, guard, ZERO)
                self._end(Branch(site, guard, negated, labels[label], following), following)
            case "bra", _:
                raise not_modelled(instruction, " to a label of other code")
            case _:
                with nullcontext() if guard is None else frame.when(guard):
                    self._lower_item(instruction)

    def _end(self, end: Node | Branch, following: Node) -> None:
        """What stands after the last label or branch runs once."""
        self._node.end, self._node = end, following
        self._jumps_left -= 1
        self._frame.statements, self._frame.conditional = following.code, self._jumps_left > 0


@contextmanager
def counting(frame: Frame, times: Expr) -> Iterator[Var]:
    """Repeats the statements made meanwhile, and gives their counter, which starts at 0."""
    counter, leave = frame.hold(ZERO), _new_label(frame)
    with frame.nested(partial(Block, leave)), frame.nested(partial(Loop, frame.host.site("loop"))):
        with frame.when(Binary(Op.LE, times, counter)):
            frame.statements.append(Exit(leave))
        yield counter
        frame.statements.append(Assign(counter.index, Binary(Op.ADD, counter, Const(1))))


def _new_label(frame: Frame) -> int:
    return _FIRST_LABEL + frame.host.register()


def _count_jumps(items: Sequence[Item]) -> int:
    """Labels and branches."""
    inner = sum(_count_jumps(item.items) for item in items if isinstance(item, Braces))
    branches = sum(isinstance(item, Instruction) and item.opcode == "bra" for item in items)
    return inner + branches + sum(isinstance(item, Label) for item in items)
