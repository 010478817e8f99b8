"""Asks z3 for launches and inputs in which two threads may race or diverge.

Its answers are only suggestions: the machine decides what really happens.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial, reduce
from itertools import chain, combinations, combinations_with_replacement, groupby, islice, product
from math import prod
from operator import itemgetter

from cuq_lsp.kernel.expr import BLOCK, BLOCK_IDX, GRID, THREAD_IDX, Op, Param, Special
from cuq_lsp.kernel.program import (
    MAX_BLOCK,
    MAX_BLOCK_THREADS,
    MAX_THREADS,
    WARP_SIZE,
    Extent,
    Initially,
    Launch,
    Space,
    Thread,
    linear_index,
)
from cuq_lsp.kernel.stmt import Load, MemoryStmt, Scope
from cuq_lsp.search.launches.requirements import Requirements
from cuq_lsp.search.launches.symbolic import OWN, SymbolicThread, Visit, name_of
from cuq_lsp.search.machine.static_facts import StaticFacts
from cuq_lsp.search.machine.threads import RunOptions
from cuq_lsp.search.outcome import Hint
from cuq_lsp.smt import terms as smt
from cuq_lsp.smt.session import Answer, SmtSession
from cuq_lsp.smt.terms import Formula

_SIDES = ("_a", "_b")
_MOST_GOALS = 80
_FEW_PAIRS = 12
_RLIMIT_PER_QUERY = 250_000
_RLIMIT_PER_START = 5_000  # what a query costs besides the work that z3 counts
# Models are preferred in this order: the largest argument or grid, and a block that makes products linear.
_SCALES = ((8, None), (2048, None), (2**24, (256, 2, 2)))
# No grid within one of these has too many threads.
_GRID_LIMITS = ((MAX_THREADS, 1, 1), (16, 65535, 1), (4, 4, 65535))
_INPUT_FIELDS = ("input_happens", "input_offset", "input_value")
_VISIT_FIELDS = ("offset", "block_barriers", "warp_barriers")


class LaunchSolver:
    def __init__(
        self, facts: StaticFacts, requirements: Requirements, options: RunOptions, rlimit: int
    ) -> None:
        self._facts = facts
        self._requirements = requirements
        self._arguments = [Param(index) for index in range(len(facts.kernel.params))]
        self._leaves: list[Param | Special] = [*BLOCK, *GRID, *self._arguments]
        self._budget = options.budget
        self._rlimit = rlimit
        self._offset_limit = options.offset_limit
        self._counts = options.counts
        self._spent = 0

    @cached_property
    def _thread(self) -> SymbolicThread:
        return SymbolicThread(self._facts, self._requirements, self._offset_limit)

    def clashing_sites(self) -> list[tuple[int, int]]:
        """The pairs of accesses that could race, and of block barriers that could diverge, if it counts."""
        facts = self._facts
        barriers = [meeting.site for meeting in facts.meetings if meeting.mask is None]
        pairs = [
            *(
                (one.site, other.site)
                for one, other in combinations_with_replacement(facts.contested, 2)
                if _could_race(facts, one, other)
            ),
            *combinations(barriers, 2),
        ]
        return [pair for pair in pairs if self._counts(*pair)]

    def suspects(self, pairs: Iterable[tuple[int, int]]) -> Iterator[Hint]:
        """Launches in which such sites may clash. Many pairs are taken together by their first site."""
        possible = [pair for pair in pairs if self._may_coincide(*pair)]
        groups = groupby(possible, key=itemgetter(0) if len(possible) > _FEW_PAIRS else None)
        goals = (smt.either(*(self._clash(*pair) for pair in group)) for _, group in groups)
        return self._solve(islice(goals, _MOST_GOALS), _SIDES)

    def reaching(self, sites: Iterable[int]) -> Iterator[Hint]:
        """For each site, a launch in which a thread gets there."""
        goals = (self._reaches([site]) for site in islice(sites, _MOST_GOALS))
        return self._solve((_of(_SIDES[0], goal) for goal in goals), _SIDES[:1])

    def examples(self) -> Iterator[Hint]:
        """Launches in which a thread gets to its end, best after a write."""
        returns = self._thread.returns
        writes = self._reaches(stmt.site for stmt in self._facts.contested if not isinstance(stmt, Load))
        goals = [smt.both(returns, writes), returns, True]
        return self._solve([_of(_SIDES[0], goal) for goal in goals], _SIDES[:1])

    def _reaches(self, sites: Iterable[int]) -> Formula:
        return smt.either(*(visit.guard for site in sites for visit in self._thread.visits[site]))

    def _solve(self, goals: Iterable[Formula], sides: tuple[str, ...]) -> Iterator[Hint]:
        """Takes each goal only when the hints before it have been used."""
        goals = iter(goals)
        if (first := next(goals, None)) is None:
            return
        session = SmtSession()
        session.send(*self._declarations(sides), _definition("background", "Bool", self._background(sides)))
        for side, (at, read) in product(sides, enumerate(self._thread.inputs)):
            fields = smt.choose(read.guard, 1, 0), read.offset, read.value
            for field, term in zip(_INPUT_FIELDS, fields, strict=True):
                session.send(_definition(f"{field}{at}{OWN}", "Int", term).replace(OWN, side))
        scales = [self._scale(*scale) for scale in _SCALES]
        for goal in chain([first], goals):
            if self._spent >= self._rlimit:
                return
            answer, hint = self._check(session, goal, sides)
            smaller = (self._check(session, smt.both(goal, scale), sides)[1] for scale in scales)
            hint = None if answer is Answer.UNSAT else next(filter(None, smaller), hint)
            if hint and prod(hint.launch.grid + hint.launch.block) > MAX_THREADS:
                grids = (smt.both(goal, *map(_within_grid, GRID, most)) for most in _GRID_LIMITS)
                hint = next(filter(None, (self._check(session, each, sides)[1] for each in grids)), hint)
            if hint:
                yield hint

    def _check(
        self, session: SmtSession, goal: Formula, sides: tuple[str, ...]
    ) -> tuple[Answer, Hint | None]:
        self._budget.check()
        session.send(f"(push)(assert background)(assert {smt.text(goal)})")
        before = session.steps()
        answer = session.check_afresh(min(_RLIMIT_PER_QUERY, self._rlimit), self._budget.left().wall)
        self._budget.check_time()
        self._spent += _RLIMIT_PER_START + session.steps() - before
        hint = self._hint(session, sides) if answer is Answer.SAT else None
        session.send("(pop)")
        return answer, hint

    def _declarations(self, sides: tuple[str, ...]) -> list[str]:
        own = [*map(name_of, (*THREAD_IDX, *BLOCK_IDX)), *(field + OWN for field in _VISIT_FIELDS)]
        thread = "\n".join([*(f"(declare-const {name} Int)" for name in own), *self._thread.lines])
        return [
            "(declare-fun memory (Int Int Int) Int)",
            *(f"(declare-const {name_of(leaf)} Int)" for leaf in self._leaves),
            *(thread.replace(OWN, side) for side in sides),
        ]

    def _background(self, sides: tuple[str, ...]) -> Formula:
        term = self._thread.leaf
        block = reduce(partial(smt.binary, Op.MUL), map(term, BLOCK))
        indices = zip((*THREAD_IDX, *BLOCK_IDX), (*BLOCK, *GRID), strict=True)
        own = smt.both(
            self._thread.admitted,
            *self._thread.ranges,
            *(f"(< (- 1) {name_of(index)} {term(size)})" for index, size in indices),
        )
        return smt.both(
            *(_of(side, own) for side in sides),
            *(smt.relation(Op.EQ, name_of(leaf), term(leaf)) for leaf in self._leaves),
            *(smt.within(1, term(size), most) for size, most in zip(BLOCK, MAX_BLOCK, strict=True)),
            *(
                smt.within(scalar.lowest, term(argument), scalar.highest)
                for argument, scalar in zip(self._arguments, self._facts.kernel.params, strict=True)
            ),
            smt.within(1, block, MAX_BLOCK_THREADS),
            # A bound on the product of the grid's axes would make every query nonlinear.
            *(smt.within(1, smt.binary(Op.MUL, block, term(size)), MAX_THREADS) for size in GRID),
        )

    def _scale(self, largest: int, block: Extent | None) -> Formula:
        params = zip(self._arguments, self._facts.kernel.params, strict=True)
        leaves: list[Param | Special] = [*GRID, *(each for each, scalar in params if not scalar.is_float)]
        fitted = block and self._requirements.fit_sizes((2, 2, 2), block)
        sizes = zip(BLOCK, fitted[1], strict=True) if fitted else ()
        return smt.both(
            *(
                smt.within(1, name_of(leaf), largest)
                for leaf in leaves
                if leaf not in self._requirements.pinned
            ),
            *(smt.relation(Op.EQ, name_of(size), value) for size, value in sizes),
        )

    def _may_coincide(self, first: int, second: int) -> bool:
        """Rules out, without the solver, what is never reached or lies between other barriers."""
        phases = [{visit.block_barriers for visit in self._thread.visits[site]} for site in (first, second)]
        stmt = self._facts.sites[first]
        in_one_block = not (isinstance(stmt, MemoryStmt) and _is_global(self._facts, stmt))
        are_known = all(isinstance(phase, int) for phase in phases[0] | phases[1])
        return all(phases) and not (in_one_block and are_known and phases[0].isdisjoint(phases[1]))

    def _clash(self, first: int, second: int) -> Formula:
        same_block = _all_equal(*map(name_of, BLOCK_IDX))
        same_phase = smt.both(
            same_block,
            smt.negated(_all_equal(*map(name_of, THREAD_IDX))),
            _all_equal(f"block_barriers{OWN}"),
        )
        visits = smt.both(
            *(_of(side, self._at(site)) for side, site in zip(_SIDES, (first, second), strict=True))
        )
        one, other = self._facts.sites[first], self._facts.sites[second]
        if not (isinstance(one, MemoryStmt) and isinstance(other, MemoryStmt)):
            return smt.both(visits, same_phase)
        same_warp = _all_equal(f"(div {name_of(THREAD_IDX[0])} {WARP_SIZE})", *map(name_of, THREAD_IDX[1:]))
        unordered = smt.both(
            same_phase, smt.either(smt.negated(same_warp), _all_equal(f"warp_barriers{OWN}"))
        )
        apart = smt.both(_is_global(self._facts, one), smt.negated(same_block))
        overlap = smt.within(1 - one.access.width, "(- offset_a offset_b)", other.access.width - 1)
        return smt.both(
            visits, overlap, apart if _are_alike_and_strong(one, other) else smt.either(apart, unordered)
        )

    def _at(self, site: int) -> Formula:
        def matches(visit: Visit) -> Formula:
            fields = (smt.relation(Op.EQ, field + OWN, getattr(visit, field)) for field in _VISIT_FIELDS)
            return smt.both(visit.guard, *fields)

        return smt.either(*map(matches, self._thread.visits[site]))

    def _hint(self, session: SmtSession, sides: tuple[str, ...]) -> Hint:
        def numbers(names: Iterable[str], side: str = "") -> tuple[int, ...]:
            return tuple(session.values([name.replace(OWN, side) for name in names]).values())

        def extent(leaves: tuple[Special, ...], side: str = "") -> Extent:
            x, y, z = numbers(map(name_of, leaves), side)
            return x, y, z

        memory = []
        for side, (at, read) in product(sides, enumerate(self._thread.inputs)):
            happens, offset, value = numbers((f"{field}{at}{OWN}" for field in _INPUT_FIELDS), side)
            memory += [Initially(read.buffer, offset, read.width, value)] if happens else []
        grid, block, arguments = extent(GRID), extent(BLOCK), numbers(map(name_of, self._arguments))
        threads = (
            Thread(linear_index(extent(BLOCK_IDX, side), grid), linear_index(extent(THREAD_IDX, side), block))
            for side in sides
        )
        return Hint(Launch(grid, block, arguments, tuple(dict.fromkeys(memory))), tuple(threads))


def _within_grid(axis: Special, most: int) -> Formula:
    return smt.within(1, name_of(axis), most)


def _could_race(facts: StaticFacts, one: MemoryStmt, other: MemoryStmt) -> bool:
    if one.access.buffer != other.access.buffer or (isinstance(one, Load) and isinstance(other, Load)):
        return False
    scopes = [stmt.access.strong.scope for stmt in (one, other) if stmt.access.strong]
    farthest = Scope.between(same_block=not _is_global(facts, one))
    return not (_are_alike_and_strong(one, other) and all(scope.covers(farthest) for scope in scopes))


def _is_global(facts: StaticFacts, stmt: MemoryStmt) -> bool:
    return facts.kernel.buffers[stmt.access.buffer].space is Space.GLOBAL


def _are_alike_and_strong(one: MemoryStmt, other: MemoryStmt) -> bool:
    return bool(one.access.strong and other.access.strong) and one.access.width == other.access.width


def _of(side: str, formula: Formula) -> Formula:
    return formula.replace(OWN, side) if isinstance(formula, str) else formula


def _all_equal(*terms: str) -> Formula:
    """For the two threads."""
    return smt.both(*(f"(= {' '.join(term.replace(OWN, side) for side in _SIDES)})" for term in terms))


def _definition(name: str, sort: str, term: smt.Term) -> str:
    return f"(define-fun {name} () {sort} {smt.text(term)})"
