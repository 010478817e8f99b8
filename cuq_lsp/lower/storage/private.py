"""Reads and writes the parts of locals that live in registers."""

from collections.abc import Callable, Sequence

from cuq_lsp.kernel.expr import Op
from cuq_lsp.lower.errors import Spill
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.values.arithmetic import binary, both, compare
from cuq_lsp.lower.values.model import (
    UNDEFINED,
    Element,
    Int,
    Opaque,
    Pointer,
    Private,
    Record,
    Value,
)

_MOST_READ_CHOICES = 1024
_MOST_WRITE_CHOICES = 16  # a larger array that is written at a computed index goes to local memory
_MOST_POINTERS = 128  # memory would lose what they point into
_MOST_COMPARED = 4

_Steps = Sequence[int | str | Element]


def read_part(out: Emitter, whole: Value, base: Private, indices: Sequence[Int], count: int | None) -> Value:
    """One unit, or an array of `count` of them."""
    *outer, last = indices
    _stay_in_field(out, base, last, count)
    value = _descend(out, whole, base.steps, outer)
    if base.length is None:
        return value if count is None else Record({0: value})
    if count is None:
        return _element(out, value, last, base.length)
    if count == base.length:
        return value
    return Record({k: _element(out, value, binary(Op.ADD, last, k), base.length) for k in range(count)})


def write_part(
    out: Emitter,
    whole: Value,
    base: Private,
    indices: Sequence[Int],
    count: int | None,
    guard: Int,
    new: Value,
) -> Value:
    """The local after the write, which happens only where the guard holds."""
    *outer, last = indices
    _stay_in_field(out, base, last, count)
    if base.length is None:
        return _replace(out, base, whole, base.steps, outer, guard, new if count is None else part(new, 0))
    if count == base.length:
        return _replace(out, base, whole, base.steps, outer, guard, new)
    steps = (*base.steps, Element(base.length))
    for k, item in enumerate([new] if count is None else (part(new, k) for k in range(count))):
        whole = _replace(out, base, whole, steps, [*outer, binary(Op.ADD, last, k)], guard, item)
    return whole


def part(value: Value, key: int | str) -> Value:
    if isinstance(value, Record):
        return value.parts.get(key, UNDEFINED)
    return value if isinstance(value, Opaque) else Opaque("part of a value whose type is not known")


def _stay_in_field(out: Emitter, base: Private, index: Int, count: int | None) -> None:
    """A pointer to one field may be moved on to the next, and only memory has them side by side."""
    if base.steps and base.length != 0:
        index = out.point.ranges.narrow(index)
        if index.low < 0 or index.high + (count or 1) > (base.length or 1):
            raise Spill(base.slot)


def _descend(out: Emitter, value: Value, steps: _Steps, indices: Sequence[Int]) -> Value:
    remaining = iter(indices)
    for step in steps:
        value = (
            _element(out, value, next(remaining), step.length)
            if isinstance(step, Element)
            else part(value, step)
        )
    return value


def _element(out: Emitter, array: Value, index: Int, length: int) -> Value:
    index = out.point.ranges.narrow(index)
    choices = _choices(index, _extent(array, length))
    if len(choices) > _MOST_READ_CHOICES:
        return Opaque(f"an element of a table with more than {_MOST_READ_CHOICES} entries")
    return _choose(out, index, choices, lambda k: part(array, k)) if choices else UNDEFINED


def _choose(out: Emitter, index: Int, choices: range, item: Callable[[int], Value]) -> Value:
    """A balanced tree, so that a long table does not nest deeply."""
    if len(choices) == 1:
        return item(choices[0])
    split = 1 if len(choices) <= _MOST_COMPARED else len(choices) // 2
    first = compare(Op.EQ, index, choices[0]) if split == 1 else compare(Op.LT, index, choices[split])
    return out.choose(
        first, _choose(out, index, choices[:split], item), _choose(out, index, choices[split:], item)
    )


def _replace(
    out: Emitter, base: Private, old: Value, steps: _Steps, indices: Sequence[Int], guard: Int, new: Value
) -> Value:
    if not steps:
        out.mark_write(old, new, guard)
        return out.choose(guard, new, old)
    if not isinstance(old, Record):
        return old if isinstance(old, Opaque) else Opaque("a changed value whose type is not known")
    step, parts = steps[0], old.parts.copy()
    if isinstance(step, Element):
        index = out.point.ranges.narrow(indices[0])
        choices = _choices(index, step.length)
        if len(choices) > (_MOST_POINTERS if _has_pointer(new) else _MOST_WRITE_CHOICES):
            raise Spill(base.slot)
        for k in choices:
            chosen = both(guard, compare(Op.EQ, index, k)) if len(choices) > 1 else guard
            parts[k] = _replace(out, base, part(old, k), steps[1:], indices[1:], chosen, new)
    else:
        parts[step] = _replace(out, base, part(old, step), steps[1:], indices, guard, new)
    return Record(parts, old.note)


def _has_pointer(value: Value) -> bool:
    return isinstance(value, Pointer) or (
        isinstance(value, Record) and any(map(_has_pointer, value.parts.values()))
    )


def _choices(index: Int, length: int) -> range:
    """Accesses are assumed to be in bounds."""
    return range(max(index.low, 0), min(index.high, length - 1) + 1)


def _extent(array: Value, length: int) -> int:
    """Only initialised elements can be read, which bounds a slice whose type does not."""
    if length <= _MOST_READ_CHOICES or not isinstance(array, Record):
        return length
    return 1 + max((key for key in array.parts if isinstance(key, int)), default=0)
