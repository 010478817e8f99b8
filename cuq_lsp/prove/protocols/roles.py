"""Guesses whether each atomic is a flag, a lock or a counter. A wrong guess only loses a proof."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import statements, subexpressions, variables
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.symbolic_state import ghost_key
from cuq_lsp.prove.protocols.history import History, Mark, is_in_warp, mark_of, may_coincide, visits

_FEWEST_STEPS_TO_WRAP = 1 << 22

Read = s.Load | s.Update
Located = TypeVar("Located", bound=s.Stmt)


@dataclass(frozen=True, eq=False)
class Cell:
    """The atomic at one offset of a buffer, or all those at computed offsets."""

    buffer: int
    is_shared: bool
    loads: tuple[s.Load, ...]
    updates: tuple[s.Update, ...]
    roots: tuple[s.Store, ...]  # give it its first value
    stores: tuple[s.Store, ...]
    start: int | None

    @property
    def change(self) -> int | None:
        """For a counter that moves one way by constants, its largest step."""
        amounts = [_amount(update) for update in self.updates]
        steps = [amount.value for amount in amounts if isinstance(amount, Const)]
        if len(steps) < len(amounts) or not any(steps) or min(steps) < 0 < max(steps):
            return None
        return max(steps, key=abs)

    @property
    def is_counter(self) -> bool:
        return bool(self.updates) and all(_amount(update) is not None for update in self.updates)


class Roles:
    def __init__(self, kernel: Kernel, history: History) -> None:
        self._kernel = kernel
        self._text = list(statements(kernel.body))
        self._places = {id(statement): at for at, statement in enumerate(self._text)}
        self._loops = [set(map(id, statements(each.body))) for each in self._text if isinstance(each, s.Loop)]
        self._steps = history.result.steps
        tracked = list(history.tracked.values())
        self.fences = [each for each in tracked if isinstance(each, s.Fence)]
        self.barriers = [each for each in tracked if isinstance(each, s.Meet) and each.mask is None]
        in_warp = (each for each in tracked if is_in_warp(each))
        self.warp_barriers = [each for each in in_warp if each.collective is s.Collective.SYNC]
        self.atomics = [each for each in tracked if isinstance(each, MemoryStmt) and each.access.strong]
        self.reads = [each for each in self.atomics if isinstance(each, s.Load | s.Update)]
        self._cells: dict[tuple[int, Expr | None], Cell] = {}

    def steps_marked(self, marks: Iterable[Mark]) -> list[Description]:
        wanted = set(marks)
        return [step for step in self._steps if mark_of(step.statement) in wanted]

    def steps_writing(self, buffer: int) -> list[Description]:
        return [
            step
            for step in self._steps
            if isinstance(step.statement, s.Store | s.Update) and step.statement.access.buffer == buffer
        ]

    def steps_in_warp(self) -> list[Description]:
        return [step for step in self._steps if is_in_warp(step.statement)]

    def precedes(self, first: s.Stmt | None, second: s.Stmt | None) -> bool:
        """In the text."""
        return self._places[id(first)] < self._places.get(id(second), len(self._text))

    def nearest_before(self, candidates: Iterable[Located], anchor: s.Stmt | None) -> list[Located]:
        """Those after it, which only a loop can bring first, come last."""
        return sorted(candidates, key=lambda each: (not self.precedes(each, anchor), -self._places[id(each)]))

    def nearest_after(self, candidates: Iterable[Located], anchor: s.Stmt | None) -> list[Located]:
        return sorted(candidates, key=lambda each: (self.precedes(each, anchor), self._places[id(each)]))

    def most_recent_first(self, candidates: Iterable[Located], anchor: s.Stmt | None) -> list[Located]:
        """As `nearest_before`, but the last trip of the anchor's loop comes before what precedes it."""
        return sorted(
            self.nearest_before(candidates, anchor), key=lambda each: not self.share_loop(anchor, each)
        )

    def between(self, first: s.Stmt, second: s.Stmt) -> list[s.Stmt]:
        return self._text[self._places[id(first)] + 1 : self._places[id(second)]]

    def may_lead_to(self, first: s.Stmt | None, second: s.Stmt) -> bool:
        """False if the first is tracked and no thread at the second has been there."""
        count = ghost_key(visits(mark_of(first)))
        counts = (step.earlier.get(count) for step in self.steps_marked([mark_of(second)]))
        return any(each is None or each.head != 0 for each in counts)

    def is_looped(self, statement: s.Stmt) -> bool:
        return self.share_loop(statement, statement)

    def share_loop(self, first: s.Stmt | None, second: s.Stmt) -> bool:
        return any({id(first), id(second)} <= inside for inside in self._loops)

    def is_tested(self, read: s.Load | s.Update) -> bool:
        """Whether a branch depends on the value read, directly or through one copy."""
        copies = {
            each.target
            for each in self._text
            if isinstance(each, s.Assign) and read.target in variables(each.value)
        }
        return any(
            variables(each.condition) & {read.target, *copies}
            for each in self._text
            if isinstance(each, s.If)
        )

    def seldom_wraps(self, update: s.Update) -> bool:
        """It only adds, and has so much room that assuming no wrap leaves the ordinary launches in."""
        amount = _amount(update)
        if amount is None or not (isinstance(update.value, Binary) and update.value.op is Op.ADD):
            return False
        step = amount.value if isinstance(amount, Const) else 1
        return 0 <= step * _FEWEST_STEPS_TO_WRAP <= 1 << 8 * update.access.width

    def may_keep_value(self, cell: Cell) -> bool:
        amounts = map(_amount, cell.updates)
        return not all(isinstance(amount, Const) and amount.value for amount in amounts)

    def cell_of(self, statement: MemoryStmt) -> Cell:
        access = statement.access
        key = access.buffer, access.offset if isinstance(access.offset, Const) else None
        if key not in self._cells:
            self._cells[key] = self._cell(access)
        return self._cells[key]

    def _cell(self, access: s.Access) -> Cell:
        near = [
            each for each in self._text if isinstance(each, MemoryStmt) and may_coincide(each.access, access)
        ]
        loads = tuple(each for each in near if isinstance(each, s.Load) and each.access.strong)
        updates = tuple(each for each in near if isinstance(each, s.Update))
        stores = [each for each in near if isinstance(each, s.Store)]
        shared = self._kernel.buffers[access.buffer].space is Space.SHARED
        uses: list[Read] = [*loads, *updates]
        opening = [each for each in self.barriers if all(self.precedes(each, use) for use in uses)]
        roots = tuple(each for each in stores if shared and opening and self.precedes(each, opening[-1]))
        start = next(self._starts(access, roots), None)
        return Cell(
            access.buffer,
            shared,
            loads,
            updates,
            roots,
            tuple(each for each in stores if each not in roots),
            start,
        )

    def _starts(self, access: s.Access, roots: Iterable[s.Store]) -> Iterator[int]:
        yield from (root.value.value for root in roots if isinstance(root.value, Const))
        for cell in self._kernel.initially:
            if cell.buffer == access.buffer and (cell.offset is None or access.offset == Const(cell.offset)):
                yield cell.value


def _amount(update: s.Update) -> Expr | None:
    """What the update adds, if it is an addition."""
    old = Var(update.target)
    for part in subexpressions(update.value):
        if isinstance(part, Binary) and part.op in (Op.ADD, Op.SUB) and old in (part.left, part.right):
            amount = part.right if part.left == old else part.left
            if not isinstance(amount, Const):
                return amount
            return Const(
                wrap(8 * update.access.width, True, amount.value if part.op is Op.ADD else -amount.value)
            )
    return Const(0) if update.value == old else None
