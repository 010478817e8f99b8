"""What one side of a thread does to memory between two synchronising actions, and how two sides compare."""

from dataclasses import replace

from cuq_lsp.kernel.stmt import Order
from tests.validation.emitted.lowered_thread import joined, split
from tests.validation.ptx.actions import Access, Fence, Meeting


class Mismatch(Exception):
    """The PTX does something that the lowered kernel does not."""


class Footprint:
    """Its writes stay here until `commit`, so that both sides start from the same memory."""

    def __init__(self, memory):
        self._memory = memory
        self.written = {}  # bytes, by region and offset
        self.touched = {}  # keyed by cell, whether it is written and whether plainly; the value is an access
        self.strong = {}  # the strong accesses, without their values

    def synchronises(self, action):
        """Anything that orders, and a strong load that comes round again, as in a spin."""
        if not isinstance(action, Access):
            return True
        if action.strong is None:
            return False
        is_repeated = action.kind == "load" and replace(action, written=None) in self.strong
        return is_repeated or action.kind == "update" or action.strong.order is not Order.RELAXED

    def perform(self, access):
        cells = [(access.buffer, access.offset + at) for at in range(access.width)]
        if access.strong:
            self.strong[replace(access, written=None)] = None
        if access.written or access.buffer.constant is None:
            for cell in cells:
                self.touched[cell, bool(access.written), access.strong is None] = access
        old = None if access.kind == "store" else joined([self.byte(cell) for cell in cells])
        if access.written:
            self.written.update(zip(cells, split(access.written(old), access.width), strict=True))
        return old

    def byte(self, cell):
        return self.written[cell] if cell in self.written else self._memory.byte(*cell)

    def commit(self):
        self._memory.bytes.update(self.written)


def compare(lowered, ptx):
    """A write covers a read of its byte, and a plain access a strong one: each races with no less."""
    for (cell, writes, is_plain), access in ptx.touched.items():
        if not any((cell, w, p) in lowered.touched for w in {writes, True} for p in {is_plain, True}):
            raise Mismatch(f"the PTX has {describe(access)}, and nothing lowered covers byte {cell[1]}")
    for claimed in lowered.strong:
        if not any(satisfies(emitted, claimed) for emitted in ptx.strong):
            raise Mismatch(f"the PTX lacks {describe(claimed)}")
    for cell, value in lowered.written.items():
        if value is not None and value != ptx.byte(cell):
            raise Mismatch(
                f"byte {cell[1]} of `{cell[0].name}` is {ptx.byte(cell)} in the PTX, and {value} lowered"
            )


def satisfies(emitted, claimed):
    """Whether it is the same action, at no less strength."""
    match emitted, claimed:
        case Meeting(), Meeting():
            return emitted.mask == claimed.mask and (emitted.orders or not claimed.orders)
        case Fence(), Fence():
            return _is_as_strong(emitted.strong, claimed.strong)
        case Access(), Access():
            places = {(each.kind, each.buffer, each.offset, each.width) for each in (emitted, claimed)}
            return len(places) == 1 and _is_as_strong(emitted.strong, claimed.strong)
    return False


def _is_as_strong(emitted, claimed):
    one, other = emitted.order, claimed.order
    abilities = zip(
        (one.acquires, one.releases, one is Order.SC),
        (other.acquires, other.releases, other is Order.SC),
        strict=True,
    )
    return emitted.scope >= claimed.scope and all(has or not needed for has, needed in abilities)


def describe(action):
    if isinstance(action, Meeting):
        return (
            "a block barrier"
            if action.mask is None
            else f"a {action.collective.value} of lanes {action.mask:#x}"
        )
    if not isinstance(action, Access | Fence):
        return f"a thread that {action.how}"
    strength = f"{action.strong.order.value}.{action.strong.scope.name.lower()}" if action.strong else "plain"
    if isinstance(action, Fence):
        return f"a fence ({strength})"
    return (
        f"a {action.width}-byte {action.kind} ({strength}) at byte {action.offset} of `{action.buffer.name}`"
    )
