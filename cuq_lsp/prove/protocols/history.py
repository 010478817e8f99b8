"""Ghost variables for a thread's earlier atomics, fences and barriers. Mirrors `coq/Protocol/History.v`."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import TypeGuard

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import access_of, assigned, enclosing, site_of, statements, target_of, variables
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import Formulas
from cuq_lsp.prove.phases.generator import Generator, GhostUpdate, LoopHint, before, now, trips
from cuq_lsp.prove.phases.invariant_guesses import Guard, passed_by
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
        self.stored = stored_indices(context)
        self.exchanges: list[s.Meet] = []  # the shuffles and votes whose results matter
        arrays = {load.access.buffer for load in self.stored}
        fills = [each for each in _stores(body) if each.access.buffer in arrays]
        wanted: list[s.Stmt] = [
            *(each for each in statements(body) if strength_of(each) or _orders_memory(each)),
            *(store for store, _ in self.broadcasts),
            *(load for _, load in self.broadcasts),
            *_plain_stores_to_atomics(body),
            *self.stored,
        ]
        self._registers = self._follow(context, [*wanted, *fills])
        self.repeated = _repeated_loads(context, self._registers)
        wanted += (*filter(self._opens, fills), *chain.from_iterable(self.repeated))
        wanted += (each for meeting in self.exchanges for each in group_of(body, meeting))
        chosen = set(map(mark_of, wanted))
        # In the order of the text.
        self.tracked = {mark_of(each): each for each in statements(body) if mark_of(each) in chosen}
        self.followed = frozenset(map(register_key, self._registers)) | self._ghosts_changed_by(body)
        self.followed |= {ghost_key(visits(RETURNING))}
        update = partial(remember, context.formulas)
        self.hints = surviving(context, self._hints(context, update), self.followed, update, lean=False)
        self.result = Generator(context.formulas, context.budget, self.hints, update).describe(
            body, self.followed
        )

    def _follow(self, context: ProofContext, wanted: list[s.Stmt]) -> frozenset[int]:
        """The registers that these statements depend on, also through shuffles and votes."""
        registers = context.relevance.following(wanted)
        while len(found := exchanges(context.kernel.body, registers)) > len(self.exchanges):
            self.exchanges = found
            registers = context.relevance.following([*wanted, *found])
        votes = (each for each in self.exchanges if each.collective is s.Collective.BALLOT)
        return registers.union(*(variables(vote.offer) for vote in votes))  # even if they are floats

    def _hints(self, context: ProofContext, update: GhostUpdate) -> dict[int, LoopHint]:
        loops, told = context.relevance.loops, [load for _, load in self.broadcasts]
        known = infer_invariants(
            context, self._registers, {loop.site for loop in loops if self._marks_in(loop.body)}
        )
        hints = {loop.site: self._hint(loop, known[loop.site]) for loop in loops}
        plain = {site: LoopHint(hint.changing) for site, hint in hints.items()}
        generator = Generator(context.formulas, context.budget, plain, update)
        for loop in loops:
            loads = (each for each in _relied_on_later(loop, told) if mark_of(each) in self.tracked)
            more = (guess for load in loads for guess in self._last_load(loop, load, generator))
            hints[loop.site] = replace(hints[loop.site], invariants=(*hints[loop.site].invariants, *more))
        return hints

    def _ghosts_changed_by(self, body: s.Body) -> frozenset[Key]:
        ghosts = [CLOCK]
        for mark in self._marks_in(body):
            statement = self.tracked[mark]
            ghosts += [visits(mark), stamp(mark)] if self._is_revisited(statement) else [visits(mark)]
            if access_of(statement):
                ghosts.append(last_offset(mark))
            if access_of(statement) or statement in self.exchanges:
                ghosts.append(last_value(mark))
        return frozenset(map(ghost_key, ghosts))

    def _opens(self, store: s.Store) -> bool:
        """Whether it comes before all loads from its array of indices."""
        return all(
            store.site < load.site for load in self.stored if load.access.buffer == store.access.buffer
        )

    def _is_revisited(self, statement: s.Stmt) -> bool:
        """Whether a proof may ask for a thread's last visit. Of other meetings it needs only the count."""
        if is_in_warp(statement):
            return _orders_memory(statement) or statement in self.exchanges
        return not isinstance(statement, s.Meet)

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
            if self.tracked[mark] in self.stored:  # only wanted in the trip that makes it
                continue
            earlier, count = state(visits(mark))
            monotone.append(earlier <= count)
            each_trip = count.eq(earlier + trips(self._formulas))
            yield self._skips(loop, mark) | each_trip
            if self._is_revisited(self.tracked[mark]):
                earlier, last = state(stamp(mark))
                yield (earlier <= last) & (last <= clock)
        yield self._formulas.conjunction(monotone)

    def _last_load(self, loop: s.Loop, load: s.Load, generator: Generator) -> Iterator[Term]:
        """Guesses at what holds of a load once a trip has been made."""
        formulas, mark = self._formulas, mark_of(load)
        facts = [formulas.false < now(formulas, ghost_key(stamp(mark)))]
        if isinstance(load.access.offset, Const):
            facts.append(now(formulas, ghost_key(last_offset(mark))).eq(load.access.offset.value))
        tests = passed_by(
            ghost_key(last_value(mark)), loop, generator, self.followed, self._guards(loop, mark)
        )
        for fact in (formulas.conjunction(facts), *tests):
            yield trips(formulas).eq(0) | (self._skips(loop, mark) | fact)

    def _skips(self, loop: s.Loop, mark: Mark) -> Term:
        met = [condition if way else condition.eq(0) for condition, way in self._guards(loop, mark)]
        return self._formulas.conjunction(met).eq(0)

    def _guards(self, loop: s.Loop, mark: Mark) -> Iterator[Guard]:
        """What a thread's indices must meet for it to come to the mark."""
        path = enclosing(loop.body, site_of(self.tracked[mark]) or 0)
        for outer, inner in pairwise(path):
            if isinstance(outer, s.If) and not variables(outer.condition):
                yield self._formulas.of(outer.condition), any(each is inner for each in outer.then)


def _orders_memory(statement: s.Stmt) -> bool:
    return isinstance(statement, s.Meet) and statement.collective is s.Collective.SYNC


def _stores(body: s.Body) -> list[s.Store]:
    return [each for each in statements(body) if isinstance(each, s.Store)]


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


def _relied_on_later(loop: s.Loop, told: Container[s.Stmt]) -> Iterator[s.Load]:
    """The waits of a grid barrier, and the loads of a broadcast: the next trip relies on what they gave."""
    inside = list(statements(loop.body))
    nested = [each for inner in inside if isinstance(inner, s.Loop) for each in statements(inner.body)]
    updates = [each for each in inside if isinstance(each, s.Update) and each not in nested]
    for load in (each for each in inside if isinstance(each, s.Load)):
        if load in told or (
            load in nested and any(may_coincide(each.access, load.access) for each in updates)
        ):
            yield load


def group_of(body: s.Body, meeting: s.Meet) -> list[s.Meet]:
    """The warp operations that are counted together with this one."""
    return [
        each
        for each in statements(body)
        if is_in_warp(each) and (each.collective, each.mask) == (meeting.collective, meeting.mask)
    ]


def exchanges(body: s.Body, registers: frozenset[int]) -> list[s.Meet]:
    """The shuffles and votes that alone write one of the registers."""
    writers = Counter(map(target_of, statements(body)))
    return [
        each
        for each in statements(body)
        if is_in_warp(each)
        and each.collective in (s.Collective.SHUFFLE, s.Collective.BALLOT, s.Collective.MATCH)
        and each.target in registers
        and writers[each.target] == 1
    ]


def _repeated_loads(context: ProofContext, registers: frozenset[int]) -> list[tuple[s.Load, s.Load]]:
    """Two that give the registers one element of a buffer that nobody writes."""
    alike = defaultdict(list)
    for each in statements(context.kernel.body):
        if isinstance(each, s.Load) and each.target in registers and context.relevance.is_uniform(each):
            alike[each.access].append(each)
    return [pair for loads in alike.values() for pair in pairwise(loads)]


def stored_indices(context: ProofContext) -> list[s.Load]:
    """The plain loads from shared arrays that an offset depends on."""
    kernel = context.kernel
    accesses = [each for each in statements(kernel.body) if isinstance(each, MemoryStmt)]
    indices = context.relevance.in_offsets()
    arrays = {
        each.access.buffer
        for each in accesses
        if isinstance(each, s.Load)
        and each.target in indices
        and kernel.buffers[each.access.buffer].space is Space.SHARED
        and not any(each is load for _, load in _broadcasts(context))
    } - {each.access.buffer for each in accesses if each.access.strong}
    return [each for each in accesses if isinstance(each, s.Load) and each.access.buffer in arrays]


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
    return [store for store in _stores(body) if any(may_coincide(store.access, atomic) for atomic in atomics)]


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
