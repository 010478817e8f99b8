"""Gives arbitrary results to a long function that only computes, as the rounds of a hash do.

It is lowered once, on arbitrary arguments. If that gives no branch, access or panic, then no call of it
has any, and all that is left to know is which numbers it changes.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.expr import Expr, Special
from cuq_lsp.kernel.origin import INDICES
from cuq_lsp.kernel.program import Space
from cuq_lsp.kernel.stmt import Assign, Assume, Because, Havoc, Stmt
from cuq_lsp.kernel.walk import expressions, subexpressions, variables
from cuq_lsp.lower.interpreter.machine import Outcome, Summary
from cuq_lsp.lower.interpreter.primitive import Call
from cuq_lsp.lower.output.graph import Node, OpenPath
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.storage.private import part
from cuq_lsp.lower.values.merging import map_numbers
from cuq_lsp.lower.values.model import UNDEFINED, InBuffer, Int, Pointer, Private, Record, Value, record
from cuq_lsp.lower.values.path_ranges import PathRanges
from cuq_lsp.mir.types import UNIT, PointerType, Type

_LEAST_BLOCKS = 500
_MOST_NUMBERS = 256  # in one argument


def summarised(call: Call, instance: Instance) -> list[Outcome] | None:
    """None if the function has to be entered."""
    machine, summaries = call.machine, call.machine.retry.summaries
    if instance.body.block_count < _LEAST_BLOCKS or machine.evaluating_constant or call.out.marks_registers:
        return None
    plain = map(machine.types.plain, call.arg_types)
    referents = {
        at: each.target for at, each in enumerate(plain) if isinstance(each, PointerType) and not each.raw
    }
    if not all(_is_threads_own(call, call.args[at]) for at in referents):
        return None
    if instance not in summaries:
        outer = call.out.point, machine.varying
        call.out.point, machine.varying = OpenPath(Node(), {}, PathRanges()), {}
        summaries[instance] = _summary(call, instance, referents)
        call.out.point, machine.varying = outer
    summary = summaries[instance]
    return [(call.out.point, _applied(summary, call, referents))] if summary else None


def _is_threads_own(call: Call, value: Value) -> bool:
    """The summary reads and writes all of a referent, which only other threads could tell."""
    return isinstance(value, Pointer) and all(
        isinstance(base, Private)
        or (isinstance(base, InBuffer) and call.out.buffers[base.buffer].space is Space.LOCAL)
        for _, base, _ in value.targets
    )


def _summary(call: Call, instance: Instance, referents: Mapping[int, Type]) -> Summary | None:
    machine, start = call.machine, call.out.point.node
    unknown = (_unknown(call, referents.get(at, own)) for at, own in enumerate(call.arg_types))
    given = [each for each in unknown if each is not None]
    if len(given) < len(call.args) or _unknown(call, call.result) is None:
        return None
    places = {at: machine.temporary(given[at], referent, at) for at, referent in referents.items()}
    outcomes = machine.enter(machine, instance, [places.get(at, value) for at, value in enumerate(given)])
    if len(outcomes) != 1 or start.end or not all(_only_computes(call, each) for each in start.code):
        return None
    [(call.out.point, result)] = outcomes
    changes = {}
    for at, place in places.items():
        old, new = given[at], machine.storage.read(place, referents[at])
        if isinstance(old, Record):
            now = (part(new, key) for key in range(len(old.parts)))
            new = Record({key: each for key, each in enumerate(now) if each is not old.parts[key]})
        if new is not old and (not isinstance(new, Record) or new.parts):
            changes[at] = new
    leaves = list(_leaves(record(result, *changes.values())))
    computed = [each.expr for each in leaves if isinstance(each, Int)]
    if len(computed) < len(leaves) or _read_the_launch(*computed, *chain(*map(expressions, start.code))):
        return None
    flow, numbers = DataFlow(tuple(start.code)), _numbered(given)
    behind = {each: flow.behind(each) for each in computed}
    sources = {
        each: [place for place, number in numbers.items() if variables(number.expr) & found]
        for each, found in behind.items()
    }
    return Summary(changes, result, sources)


def _numbered(arguments: Sequence[Value]) -> dict[tuple[int, Hashable], Int]:
    """By argument and element."""
    return {
        (at, key): each
        for at, value in enumerate(arguments)
        for key, each in (value.parts.items() if isinstance(value, Record) else [(None, value)])
        if isinstance(each, Int)
    }


def _read_the_launch(*computed: Expr) -> bool:
    """The launch is inferred from such reads, so they have to stay."""
    return any(isinstance(part, Special) for each in computed for part in subexpressions(each))


def _only_computes(call: Call, stmt: Stmt) -> bool:
    """Arithmetic may wrap, since the result is then taken to be anything."""
    if isinstance(stmt, Assume):
        return stmt.because is Because.OVERFLOW and call.out.operation_of(stmt.site) not in INDICES
    return isinstance(stmt, Assign | Havoc)


def _unknown(call: Call, subject: Type) -> Value | None:
    """None unless the type is a number, an array of them, or empty."""
    types = call.machine.types
    if types.plain(subject) == UNIT:
        return UNDEFINED
    if types.is_unsized(subject):
        return None
    unit, count = types.flat(subject)
    if (kind := types.scalar(unit)) is None or (count or 0) > _MOST_NUMBERS:
        return None
    number = partial(call.out.havoc, kind, "an argument")
    return number() if count is None else record(*(number() for _ in range(count)))


def _applied(summary: Summary, call: Call, referents: Mapping[int, Type]) -> Value:
    storage = call.machine.storage
    read = {at: storage.read(call.pointer(at), referent) for at, referent in referents.items()}
    given = _numbered([read.get(at, value) for at, value in enumerate(call.args)])

    def computed(_: object, number: Int) -> Int:
        # Only when `init` asks do the results that are not modelled show what they depend on.
        places = summary.sources[number.expr] if call.machine.retry.shows_unwritten else given
        return call.arbitrary(number.kind, [given[each] for each in places if each in given])

    for at, changed in summary.changes.items():
        old, new = read[at], map_numbers(changed, computed)
        if isinstance(old, Record) and isinstance(new, Record):
            new = Record(old.parts | new.parts)
        storage.write(call.pointer(at), referents[at], new)
    return map_numbers(summary.result, computed)


def _leaves(value: Value) -> Iterator[Value]:
    """A pointer is one, since a number may be an address."""
    if isinstance(value, Record) and not isinstance(value, Pointer):
        for each in value.parts.values():
            yield from _leaves(each)
    else:
        yield value
