"""Runs one thread of a lowered kernel. A value that depends on a `Havoc` is None."""

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.evaluate import evaluate, launch_value
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.program import Space
from tests.support.execution import executed
from tests.validation.ptx.actions import Access, End, Fence, Meeting, NotModelled


class _Arbitrary(Exception):
    pass


class LoweredThread:
    def __init__(self, kernel, launch, thread, count_step):
        self._kernel, self._launch, self._thread, self._count_step = kernel, launch, thread, count_step
        self._registers, self._private = {}, {}

    def run(self):
        try:
            for each in executed(self._kernel.body, self._known):
                self._count_step()
                yield from self._step(each)
            yield End("returns")
        except _Arbitrary:
            yield End("branches or indexes on an arbitrary value")

    def _known(self, expr):
        return evaluate(expr, self._leaf)

    def _value(self, expr):
        try:
            return self._known(expr)
        except _Arbitrary:
            return None

    def _leaf(self, leaf):
        if not isinstance(leaf, Var):
            return launch_value(leaf, self._launch, self._thread)
        if (value := self._registers.get(leaf.index, 0)) is None:
            raise _Arbitrary
        return value

    def _step(self, each):
        match each:
            case stmt.Assign():
                self._registers[each.target] = self._value(each.value)
            case stmt.Havoc():
                self._registers[each.target] = None
            case stmt.Assume():
                if not self._known(each.condition):
                    is_panic = each.because is stmt.Because.PANIC
                    yield End("panics" if is_panic else f"breaks an assumption ({each.because.value})")
            case stmt.Load():
                self._registers[each.target] = yield from self._access("load", each.access)
            case stmt.Store():
                value = self._value(each.value)
                yield from self._access("store", each.access, lambda _: value)
            case stmt.Update():
                yield from self._access("update", each.access, lambda old: self._updated(each, old))
            case stmt.Fence():
                yield Fence(each.strong)
            case stmt.Meet():
                mask = each.mask and self._known(each.mask) % 2**32
                offer, lane = self._value(each.offer), self._value(each.lane)
                self._registers[each.target] = yield Meeting(mask, each.collective, offer, lane)
            case stmt.Unsupported():
                yield End("reaches an unsupported construct")
            case stmt.Loop():
                pass
            case _:
                raise NotModelled(f"the statement `{type(each).__name__}`")

    def _updated(self, update, old):
        self._registers[update.target] = old
        return self._value(update.value)

    def _access(self, kind, access, written=None):
        offset = self._known(access.offset)
        if self._kernel.buffers[access.buffer].space is not Space.LOCAL:
            return (yield Access(kind, access.buffer, offset, access.width, access.strong, written))
        cells = [(access.buffer, offset + at) for at in range(access.width)]
        old = joined([self._private.get(cell) for cell in cells])
        if written:
            self._private.update(zip(cells, split(written(old), access.width), strict=True))
        return old


def split(value, width):
    return [None] * width if value is None else (value % 256**width).to_bytes(width, "little")


def joined(parts):
    return None if None in parts else int.from_bytes(bytes(parts), "little")
