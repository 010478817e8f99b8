"""A certificate's outline, and the ghost variables that it defines. Mirrors `coq/Proof/Obligations.v`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Expr, Param, Var
from cuq_lsp.kernel.program import Arrangement, Kernel, Space
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Formulas, Renaming
from cuq_lsp.prove.phases.generator import LoopHint, before, now
from cuq_lsp.prove.phases.symbolic_state import Key, ghost_key, register_key

PHASE_NUMBER = 1
UNSETTLED = 2
BLOCK_ARRIVALS = 6
WROTE_SHARED = 14
# An argument that no kernel has, which stands for any one byte of a buffer.
WATCHED = Param(255)


def slot(index: int) -> int:
    """Slot 1 holds the site of the last boundary, counted from 1, and 0 before the first."""
    return 2 * index + 1


def last_offset(site: int) -> int:
    return 4 * (site + 1)


def last_value(site: int) -> int:
    return 8 * (site + 1) + 2


def wrote_watched(kernel: Kernel, buffer: int) -> int:
    """Whether the thread has written the watched byte of a shared or local buffer, at a site not exposed."""
    return 16 * (4 * (2 * buffer or 1) + 2 * (kernel.buffers[buffer].space is Space.LOCAL)) + 6


def includes_watched(first: Term, width: int) -> Term:
    watched = first.table.make(WATCHED)
    return (first <= watched) & (watched < first + width)


@dataclass(frozen=True)
class Broadcast:
    """Only one thread writes the cell, before the block's barrier number `turn`, which is at `gate`."""

    cell: int
    writer: int
    gate: int
    turn: int


@dataclass(frozen=True)
class UniformLoad:
    """Gives one value for one address. Without a broadcast, that is because nobody writes the buffer."""

    load: s.Load
    broadcast: Broadcast | None = None


@dataclass(frozen=True, eq=False)
class View:
    """One way to describe the threads. Its boundaries are the meetings that involve both of two threads."""

    followed: frozenset[Key]
    hints: Mapping[int, LoopHint]
    uniform_loads: tuple[UniformLoad, ...] = ()
    # For each boundary's site, what goes into slots 2, 3 and so on.
    boundaries: Mapping[int, tuple[Term, ...]] = field(default_factory=dict)
    # Accesses after which a thread may return while others go on to a boundary.
    exposed: frozenset[int] = frozenset()
    arrangements: tuple[Arrangement, ...] = ()  # those of the kernel's that goals may use

    @property
    def slots(self) -> range:
        return range(1, 2 + max(map(len, self.boundaries.values()), default=-1))

    def is_boundary(self, statement: s.Stmt | None) -> bool:
        return isinstance(statement, s.Meet) and statement.site in self.boundaries

    def update(self, kernel: Kernel, formulas: Formulas, statement: s.Stmt | None) -> dict[int, Term]:
        """The new values of the ghosts that change when the statement acts."""
        if isinstance(statement, s.Meet):
            return self._at_meeting(formulas, statement)
        if not isinstance(statement, s.MemoryStmt):
            return {}
        changes = {} if statement.site in self.exposed else {UNSETTLED: formulas.true}
        if not isinstance(statement, s.Load):
            if kernel.buffers[statement.access.buffer].space is Space.SHARED:
                changes[WROTE_SHARED] = formulas.true
            access = statement.access
            wrote = wrote_watched(kernel, access.buffer)
            if ghost_key(wrote) in self.followed and statement.site not in self.exposed:
                here = includes_watched(beforehand(formulas, access.offset), access.width)
                changes[wrote] = now(formulas, ghost_key(wrote)) | here
        elif any(uniform.load.site == statement.site for uniform in self.uniform_loads):
            changes[last_offset(statement.site)] = (
                formulas.make(2) * beforehand(formulas, statement.access.offset) + 1
            )
            changes[last_value(statement.site)] = now(formulas, register_key(statement.target))
        return changes

    def _at_meeting(self, formulas: Formulas, meeting: s.Meet) -> dict[int, Term]:
        changes = {} if meeting.mask else {BLOCK_ARRIVALS: now(formulas, ghost_key(BLOCK_ARRIVALS)) + 1}
        if meeting.site in self.boundaries:
            saved = (formulas.make(meeting.site + 1), *self.boundaries[meeting.site])
            changes |= {slot(i): saved[i - 1] if i <= len(saved) else formulas.false for i in self.slots}
            changes |= {PHASE_NUMBER: now(formulas, ghost_key(PHASE_NUMBER)) + 1, UNSETTLED: formulas.false}
        return changes


@dataclass(frozen=True)
class Plan:
    """Two threads of a block take the view of the first class that they differ in, else the last view."""

    classes: tuple[Term, ...]
    views: tuple[View, ...]  # one more


@dataclass(frozen=True)
class Family:
    """Accesses that all fit one shape. See `families.py`."""

    members: Mapping[int, tuple[Term, ...]]  # by site, each one's digits
    shape: tuple[Term, ...]
    widest: int
    placings: tuple[bool, ...] = ()  # True: it keeps threads of one block apart; False: those of two

    def relates(self, first: int, second: int, one_block: bool) -> bool:
        return one_block in self.placings and first in self.members and second in self.members


@dataclass(frozen=True)
class Outline:
    """All of a certificate but the arithmetic."""

    across_blocks: View
    # For some global buffers, the bytes that each thread has; for others, that each block has.
    thread_regions: Mapping[int, int]
    block_regions: Mapping[int, int]
    families: tuple[Family, ...]
    ordering: Plan
    converging: Plan


def beforehand(formulas: Formulas, in_program: Expr) -> Term:
    def earlier(unknown: Term) -> Term:
        return (
            before(formulas, register_key(unknown.head.index)) if isinstance(unknown.head, Var) else unknown
        )

    return Renaming(earlier)(formulas.of(in_program))
