"""Partners for a plain function, which is one thread's code with the other side unknown.

A correct partner acquires a value that the function stores and then touches what was written before,
or it writes what the function goes on to touch and then releases the value that the function loads.
The two run as blocks of one thread. The side that stores the flag is block 0, so it is tried first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, product

from cuq_lsp.kernel.evaluate import evaluate_at_start
from cuq_lsp.kernel.expr import GRID, ZERO, Binary, Const, Geometry, Op, Param, Special, Var
from cuq_lsp.kernel.origin import PARTNER, Lowered, Origin
from cuq_lsp.kernel.program import Initially, Kernel, Launch, Space, Thread
from cuq_lsp.kernel.stmt import Access, Body, If, Load, Order, Scope, Stmt, Store, Strong, Update
from cuq_lsp.kernel.walk import access_of, assigned, by_site, expressions, statements, subexpressions
from cuq_lsp.search.run import run
from cuq_lsp.search.witness import Act, Event

_ALONE = (1, 1, 1)
_FUNCTION = Thread(0, 0)
_MOST_TRIALS = 64
_MOST_LAPS = 100  # alone, a wait for another value never ends
_MOST_CONSTANTS = 6
_FLOAT_ONE = {32: 0x3F800000, 64: 0x3FF0000000000000}


@dataclass(frozen=True)
class ThroughFlag:
    """Counts a race only where the flag passed from one of the racing threads to the other."""

    store_site: int
    load_site: int

    def __call__(self, events: tuple[Event, ...], culprits: tuple[int, int]) -> bool:
        first, second = sorted(culprits)
        return any(
            load.site == self.load_site
            and load.source is not None
            and load.source > first
            and events[load.source].site == self.store_site
            and (events[load.source].thread, load.thread) == (events[first].thread, events[second].thread)
            for load in events[first:second]
        )


def partners(lowered: Lowered) -> Iterator[tuple[Lowered, ThroughFlag]]:
    """The function beside a partner, for each atomic load and store that has plain data around it."""
    kernel = lowered.kernel
    stmts = by_site(kernel.body)
    flags = [site for site, stmt in stmts.items() if _is_flag(stmt, lowered)]
    touched: dict[int, set[int]] = {site: set() for site in flags}
    for launch in islice(_trials(kernel), _MOST_TRIALS if flags else 0):
        events = run(replace(kernel, initially=()), launch, _MOST_LAPS).events
        for flag, data in _hand_offs(events, flags, stmts, kernel):
            if not touched[flag.site] >= {event.site for event in data}:
                touched[flag.site] |= {event.site for event in data}
                yield _with_partner(lowered, launch, flag, data, stmts)


def _is_flag(stmt: Stmt, lowered: Lowered) -> bool:
    return (
        isinstance(stmt, Load | Store)
        and stmt.access.strong is not None
        and "volatile" not in lowered.origins[stmt.site].operation
    )


def _trials(kernel: Kernel) -> Iterator[Launch]:
    """Lone runs that between them get past the function's waits and branches."""
    mined = (
        part.value
        for stmt in statements(kernel.body)
        if isinstance(stmt, If)
        for expr in expressions(stmt)
        for part in subexpressions(expr)
        if isinstance(part, Const) and part.value > 0
    )
    values = list(islice(dict.fromkeys((1, 0, *mined, 2)), _MOST_CONSTANTS))
    values += [max(values) + 1]
    widths = {
        stmt.access.buffer: stmt.access.width
        for stmt in statements(kernel.body)
        if isinstance(stmt, Load | Update) and kernel.buffers[stmt.access.buffer].space is Space.GLOBAL
    }
    inputs = [index for index, param in enumerate(kernel.params) if not param.is_float]
    slots = len(widths) + len(inputs)
    uniform = ((fill,) * len(widths) + (value,) * len(inputs) for value in values for fill in values)
    seen = set()
    for choice in (*uniform, *islice(product(values, repeat=slots), _MOST_TRIALS)):
        memory = tuple(
            Initially(buffer, None, width, value % (1 << 8 * width))
            for (buffer, width), value in zip(widths.items(), choice, strict=False)
        )
        chosen = dict(zip(inputs, choice[len(widths) :], strict=True))
        arguments = tuple(
            min(chosen[index], param.highest) if index in chosen else _FLOAT_ONE.get(param.bits, 0)
            for index, param in enumerate(kernel.params)
        )
        launch = Launch(_ALONE, _ALONE, arguments, memory)
        if launch not in seen and _is_allowed(kernel, launch):
            seen.add(launch)
            yield launch


def _is_allowed(kernel: Kernel, launch: Launch) -> bool:
    return all(evaluate_at_start(condition, launch, _FUNCTION) for condition in kernel.requires)


def _hand_offs(
    events: tuple[Event, ...], flags: list[int], stmts: dict[int, Stmt], kernel: Kernel
) -> Iterator[tuple[Event, list[Event]]]:
    """A flag operation of a run, with one plain access for each site on its guarded side."""
    for site in flags:
        positions = [position for position, event in enumerate(events) if event.site == site]
        if not positions:
            continue
        flag = events[positions[0]]
        side = events[: positions[0]] if flag.act is Act.STORE else events[positions[0] + 1 :]
        acts = (Act.STORE,) if flag.act is Act.STORE else (Act.LOAD, Act.STORE)
        data = {
            event.site: event
            for event in side
            if event.act in acts
            and (access := access_of(stmts[event.site]))
            and access.strong is None
            and kernel.buffers[access.buffer].space is Space.GLOBAL
        }
        if data:
            yield flag, list(data.values())


def _with_partner(
    lowered: Lowered, launch: Launch, flag: Event, data: list[Event], stmts: dict[int, Stmt]
) -> tuple[Lowered, ThroughFlag]:
    def cell(event: Event, order: Order | None = None) -> Access:
        access = access_of(stmts[event.site])
        assert access is not None
        return Access(access.buffer, Const(event.offset), access.width, order and Strong(order, Scope.SYS))

    kernel = lowered.kernel
    first_site = max(lowered.origins) + 1
    fork, signal, sites = first_site, first_site + 1, count(first_site + 2)
    register = max(assigned(kernel.body), default=0) + 1
    partner: Body
    if flag.act is Act.STORE:
        reads = tuple(Load(next(sites), register, cell(event)) for event in data)
        arrived = Binary(Op.EQ, Var(register), Const(flag.written))
        partner = (Load(signal, register, cell(flag, Order.ACQUIRE)), If(next(sites), arrived, reads))
        link = ThroughFlag(flag.site, signal)
    else:
        writes = (Store(next(sites), cell(event), Const(event.read)) for event in data)
        partner = (*writes, Store(signal, cell(flag, Order.RELEASE), Const(flag.read)))
        link = ThroughFlag(signal, flag.site)
    origin = Origin(lowered.origins[flag.site].frames, PARTNER)
    requires = (
        Binary(Op.EQ, GRID[0], Const(2)),
        *(expr for expr in kernel.requires if GRID[0] not in subexpressions(expr)),
        *(Binary(Op.EQ, Param(index), Const(value)) for index, value in enumerate(launch.arguments)),
    )
    sides = (kernel.body, partner) if flag.act is Act.STORE else (partner, kernel.body)
    body = (If(fork, Binary(Op.EQ, Special(Geometry.BLOCK_IDX, 0), ZERO), *sides),)
    together = replace(kernel, body=body, requires=requires, initially=launch.memory)
    origins = {**lowered.origins, **dict.fromkeys(range(first_site, next(sites)), origin)}
    return replace(lowered, kernel=together, origins=origins), link
