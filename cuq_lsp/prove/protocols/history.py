"""Ghost variables for a thread's earlier atomics, fences and barriers. Mirrors `coq/Protocol/History.v`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TypeGuard

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import access_of, assigned, enclosing, site_of, statements, target_of, variables
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import Formulas
from cuq_lsp.prove.phases.generator import Generator, LoopHint, before, now, trips
from cuq_lsp.prove.phases.invariants import infer_invariants, surviving
from cuq_lsp.prove.phases.symbolic_state import Key, ghost_key, register_key
from cuq_lsp.prove.phases.views import beforehand

Mark = int
RETURNING: Mark = 1
CLOCK = 1


def mark_of(statement: s.Stmt | None) -> Mark:
    """0 for none."""
    if isinstance(statement, MemoryStmt | s.Fence):
        return 2 * (statement.site + 1)
    if isinstance(statement, s.Meet):
        return 4 * (statement.site + 1) + (1 if statement.mask is None else 3)
    return RETURNING if isinstance(statement, s.Return) else 0


def is_in_warp(statement: s.Stmt | None) -> TypeGuard[s.Meet]:
    return isinstance(statement, s.Meet) and statement.mask is not None


def visits(mark: Mark) -> int:
    return 4 * mark


def stamp(mark: Mark) -> int:
    return 4 * mark + 2


def last_offset(mark: Mark) -> int:
    return 4 * mark + 1


def last_value(mark: Mark) -> int:
    return 4 * mark + 3


def strength_of(statement: s.Stmt | None) -> s.Strong | None:
    if isinstance(statement, MemoryStmt):
        return statement.access.strong
    return statement.strong if isinstance(statement, s.Fence) else None


def remember(formulas: Formulas, statement: s.Stmt | None) -> dict[int, Term]:
    tick = now(formulas, ghost_key(CLOCK)) + 1
    if not (mark := mark_of(statement)):
        return {CLOCK: tick}
    return {
        CLOCK: tick,
        visits(mark): now(formulas, ghost_key(visits(mark))) + 1,
        stamp(mark): tick,
        last_offset(mark): offset_term(formulas, statement),
        last_value(mark): value_term(formulas, statement),
    }


def offset_term(formulas: Formulas, statement: s.Stmt | None) -> Term:
    if not isinstance(statement, MemoryStmt):
        return formulas.false
    return beforehand(formulas, statement.access.offset)


def value_term(formulas: Formulas, statement: s.Stmt | None) -> Term:
    """The value read, for a store the value written, and for a warp operation the offer."""
    if is_in_warp(statement):
        return beforehand(formulas, statement.offer)
    if isinstance(statement, s.Store):
        stored = beforehand(formulas, statement.value)
        return formulas.make(WrapTo(8 * statement.access.width, False), stored)
    if isinstance(statement, s.Load | s.Update):
        return now(formulas, register_key(statement.target))
    return formulas.false


class History:
    """Describes every action of a thread, with a record of its earlier synchronisation."""

    def __init__(self, context: ProofContext) -> None:
        self._formulas, body = context.formulas, context.kernel.body
        self.broadcasts = _broadcasts(context)
        self.sweeps = frozenset(load.site for loop in context.relevance.loops for load in _swept_flags(loop))
        noticed = {statement.site for pair in self.broadcasts for statement in pair}
        noticed |= {store.site for store in _plain_stores_to_atomics(body)}
        # In the order of the text.
        self.tracked = {
            mark_of(each): each
            for each in statements(body)
            if strength_of(each)
            or (isinstance(each, s.Meet) and each.mask is None)
            or (isinstance(each, MemoryStmt) and each.site in noticed)
        }
        self._registers = context.relevance.following(self.tracked.values())
        self.followed = frozenset(map(register_key, self._registers)) | self._ghosts_changed_by(body)
        update = partial(remember, context.formulas)
        known = infer_invariants(context)
        guesses = {loop.site: self._hint(loop, known[loop.site]) for loop in context.relevance.loops}
        self.hints = surviving(context, guesses, self.followed, update, lean=False)
        self.result = Generator(context.formulas, context.budget, self.hints, update).describe(
            body, self.followed
        )

    def _ghosts_changed_by(self, body: s.Body) -> frozenset[Key]:
        ghosts = [CLOCK]
        for mark in self._marks_in(body):
            ghosts += (
                [visits(mark)] if isinstance(self.tracked[mark], s.Meet) else [visits(mark), stamp(mark)]
            )
            if access_of(self.tracked[mark]):
                ghosts += [last_offset(mark), last_value(mark)]
        return frozenset(map(ghost_key, ghosts))

    def _marks_in(self, body: s.Body) -> list[Mark]:
        return [mark for mark in map(mark_of, statements(body)) if mark in self.tracked]

    def _hint(self, loop: s.Loop, known: LoopHint) -> LoopHint:
        registers = frozenset(map(register_key, assigned(loop.body) & self._registers))
        return replace(
            known,
            changing=registers | self._ghosts_changed_by(loop.body),
            invariants=(*known.invariants, *self._guesses(loop)),
            looks_back=_tests_before_reading(loop)
            or any(site_of(each) in self.sweeps for each in statements(loop.body)),
        )

    def _guesses(self, loop: s.Loop) -> Iterator[Term]:
        def state(ghost: int) -> tuple[Term, Term]:
            return before(self._formulas, ghost_key(ghost)), now(self._formulas, ghost_key(ghost))

        started, clock = state(CLOCK)
        monotone = [started <= clock]
        for mark in self._marks_in(loop.body):
            earlier, count = state(visits(mark))
            monotone.append(earlier <= count)
            each_trip = count.eq(earlier + trips(self._formulas))
            yield self._formulas.conjunction(list(self._guards(loop, mark))).eq(0) | each_trip
            if not isinstance(self.tracked[mark], s.Meet):
                earlier, last = state(stamp(mark))
                yield (earlier <= last) & (last <= clock)
        yield self._formulas.conjunction(monotone)

    def _guards(self, loop: s.Loop, mark: Mark) -> Iterator[Term]:
        """What a thread's indices must meet for it to come to the mark."""
        path = enclosing(loop.body, site_of(self.tracked[mark]) or 0)
        for outer, inner in pairwise(path):
            if isinstance(outer, s.If) and not variables(outer.condition):
                condition = self._formulas.of(outer.condition)
                yield condition if any(each is inner for each in outer.then) else condition.eq(0)


def _tests_before_reading(loop: s.Loop) -> bool:
    """Then the value that ends the loop was read in the trip before."""
    nested = {
        id(each)
        for inner in statements(loop.body)
        if isinstance(inner, s.Loop)
        for each in statements(inner.body)
    }
    own = [each for each in statements(loop.body) if id(each) not in nested]
    read = {target_of(each) for each in own if strength_of(each)}
    tested = [each.condition for each in loop.body[:1] if isinstance(each, s.If)]
    carried = {each.target for each in own if isinstance(each, s.Assign) and read & variables(each.value)}
    return any(variables(condition) & (read | carried) for condition in tested)


def _swept_flags(loop: s.Loop) -> Iterator[s.Load]:
    """The loads of a loop that does nothing but wait for one flag after another."""
    accesses = [each for each in statements(loop.body) if isinstance(each, MemoryStmt)]
    for load in accesses if len(accesses) == 1 else ():
        if (
            isinstance(load, s.Load)
            and load.access.strong
            and variables(load.access.offset) & assigned(loop.body)
        ):
            yield load


def _plain_stores_to_atomics(body: s.Body) -> list[s.Store]:
    atomics = [
        each.access for each in statements(body) if isinstance(each, MemoryStmt) and each.access.strong
    ]
    stores = (each for each in statements(body) if isinstance(each, s.Store))
    return [store for store in stores if any(may_coincide(store.access, atomic) for atomic in atomics)]


def may_coincide(first: s.Access, second: s.Access) -> bool:
    fixed = isinstance(first.offset, Const) and isinstance(second.offset, Const)
    return (
        first.buffer == second.buffer
        and first.width == second.width
        and (not fixed or first.offset == second.offset)
    )


def _broadcasts(context: ProofContext) -> list[tuple[s.Store, s.Load]]:
    """Shared cells through which one thread may tell its block something that steers it."""
    kernel = context.kernel
    shared = [
        each
        for each in statements(kernel.body)
        if isinstance(each, s.Load | s.Store)
        and kernel.buffers[each.access.buffer].space is Space.SHARED
        and isinstance(each.access.offset, Const)
    ]
    return [
        (store, load)
        for at, load in enumerate(shared)
        if isinstance(load, s.Load) and load.target in context.relevance.essential
        for store in shared[:at]
        if isinstance(store, s.Store)
        and replace(store.access, strong=None) == replace(load.access, strong=None)
    ]
