"""Combines the values that several paths, or several cases, give one local."""

from collections.abc import Callable, Hashable, Sequence

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.lower.values.arithmetic import retype
from cuq_lsp.lower.values.model import (
    METADATA,
    UNDEFINED,
    WIDE,
    Int,
    Nowhere,
    Opaque,
    Pointer,
    Record,
    Value,
    absent_target,
    is_undefined,
)

LARGEST_ALIGNMENT = 4096

Route = tuple[Hashable, ...]  # the keys that lead to a part
Combine = Callable[[Sequence[Int | None]], Int]


def merge(values: Sequence[Value | None], combine: Combine) -> Value:
    """`combine` gets the numbers at one place in all the values, with None where one has none."""
    first = values[0]
    if first is not None and all(value is first for value in values):
        return first
    present = [value for value in values if value is not None and not is_undefined(value)]
    if not present:
        return UNDEFINED
    if all(isinstance(value, Int) for value in present):
        return combine([value if isinstance(value, Int) else None for value in values])
    if any(isinstance(value, Pointer) for value in present):
        if all(isinstance(value, Pointer | Int) for value in present):
            return _merge_pointers([as_pointer(value) for value in values], combine)
    elif all(isinstance(value, Record) for value in present):
        return _merge_records(
            [value if isinstance(value, Record) else UNDEFINED for value in values], combine
        )
    if all(value == present[0] for value in present):
        return present[0]
    return next((each for each in present if isinstance(each, Opaque)), Opaque("a value chosen at run time"))


def hull(numbers: Sequence[Int | None]) -> Int | None:
    """The one expression that all present have, if they agree."""
    first, *others = (number for number in numbers if number is not None)
    if any(other.expr != first.expr for other in others):
        return None
    return first if all(other is first for other in others) else covering(numbers, first.expr, first.size)


def covering(numbers: Sequence[Int | None], expr: Expr, size: int = 1) -> Int:
    """The expression, with a range that holds for all the numbers."""
    present = [number for number in numbers if number is not None]
    low, high = min(number.low for number in present), max(number.high for number in present)
    return Int(expr, present[0].kind, low, high, size)


def as_pointer(value: Value | None) -> Pointer | None:
    if isinstance(value, Int):
        return Pointer.to(Nowhere(0 <= value.low <= value.high <= LARGEST_ALIGNMENT), retype(value, WIDE))
    return value if isinstance(value, Pointer) else None


def map_numbers(value: Value, change: Callable[[Route, Int], Int], route: Route = ()) -> Value:
    """Parts that do not change stay the same objects."""
    if isinstance(value, Int):
        return change(route, value)
    if not isinstance(value, Record):
        return value
    parts = {key: map_numbers(part, change, (*route, key)) for key, part in value.parts.items()}
    same = all(new is old for new, old in zip(parts.values(), value.parts.values(), strict=True))
    return value if same else type(value)(parts, value.note)


def _merge_records(records: Sequence[Record], combine: Combine) -> Record:
    keys = dict.fromkeys(key for each in records for key in each.parts)
    parts = {key: merge([each.parts.get(key) for each in records], combine) for key in keys}
    return Record(parts, next((each.note for each in records if each.note is not None), None))


def _merge_pointers(pointers: Sequence[Pointer | None], combine: Combine) -> Pointer:
    parts = {}
    for key in dict.fromkeys(key for pointer in pointers if pointer for key in pointer.parts):
        missing = None if key == METADATA else absent_target()
        parts[key] = merge([pointer and pointer.parts.get(key, missing) for pointer in pointers], combine)
    return Pointer(parts)
