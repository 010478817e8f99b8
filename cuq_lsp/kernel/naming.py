"""Memory in source terms: `tile[1][3]`, `totals.sum`, `*count`."""

from cuq_lsp.kernel.allocations import within_allocation
from cuq_lsp.kernel.origin import BufferOrigin, Shape


def cell_name(origin: BufferOrigin, offset: int, width: int, *, alone: bool = False) -> str:
    """`alone` says that the kernel touches only the first element, so a raw pointer is `*p`."""
    name, shape, offset = origin.name, origin.shape, within_allocation(offset)
    if origin.indexed and shape.size and not (alone and offset < shape.size):
        index, offset = divmod(offset, shape.size)
        name += f"[{index}]"
    suffix, _, offset = _descend(shape, offset, width)
    is_pointer = name == origin.name and not suffix and not name.isupper()
    return f"{'*' if is_pointer else ''}{name}{suffix}" + (f" (byte {offset})" if offset else "")


def field_path(origin: BufferOrigin, offset: int, width: int) -> str:
    """From an element of the buffer to this part of it: `.out`."""
    return _descend(origin.shape, offset % (origin.shape.size or 1), width)[0]


def cell_shape(origin: BufferOrigin, offset: int, width: int) -> Shape:
    offset = within_allocation(offset)
    within = offset % origin.shape.size if origin.indexed and origin.shape.size else offset
    return _descend(origin.shape, within, width)[1]


def _descend(shape: Shape, offset: int, width: int) -> tuple[str, Shape, int]:
    """The path to the smallest part that holds the access, that part, and the offset within it."""
    if shape.element and shape.element.size >= width:
        index, rest = divmod(offset, shape.element.size)
        suffix, part, rest = _descend(shape.element, rest, width)
        return f"[{index}]{suffix}", part, rest
    for name, start, field in shape.fields:
        if start <= offset and offset + width <= start + field.size:
            suffix, part, rest = _descend(field, offset - start, width)
            # A wrapper such as an atomic type has one field, whose name says nothing.
            return (f".{name}{suffix}" if len(shape.fields) > 1 else suffix), part, rest
    return "", shape, offset
