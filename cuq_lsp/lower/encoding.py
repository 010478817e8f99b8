"""How a shared address becomes the descriptor of a matrix. It keeps its buffer and byte offset on the way."""

from dataclasses import dataclass, replace

from cuq_lsp.kernel.expr import Op

UNIT_BITS = 4  # a descriptor counts in 16 bytes
_START = (1 << 14) - 1  # the field that holds the address
_ADDRESS = _START << UNIT_BITS
_WIDEST_MASK = 1 << 24  # a wider one rounds an address down


@dataclass(frozen=True, slots=True)
class Encoding:
    """The number is `((address & mask) >> shift) + fields`."""

    mask: int = -1
    shift: int = 0
    fields: int = 0

    @property
    def is_descriptor(self) -> bool:
        return self.shift == UNIT_BITS

    @property
    def is_masked(self) -> bool:
        """Whether nothing of the address lies beyond its field."""
        return self.mask >> UNIT_BITS == _START

    def after(self, op: Op, operand: int, bits: int, in_window: bool) -> "tuple[Encoding, int] | None":
        """And by how many bytes the address moves. None if no descriptor is made with such a step."""
        operand %= 1 << bits
        if op is Op.DIV and operand == 1 << UNIT_BITS:
            op, operand = Op.SHR, UNIT_BITS
        if op is Op.REM and operand.bit_count() == 1:
            op, operand = Op.AND, operand - 1
        if not self.is_descriptor:
            if op is Op.AND and operand & _ADDRESS == _ADDRESS and operand < _WIDEST_MASK:
                return replace(self, mask=self.mask & operand), 0
            return (replace(self, shift=operand), 0) if (op, operand) == (Op.SHR, UNIT_BITS) else None
        if op in (Op.SHL, Op.SHR) and operand == 0:
            return self, 0
        if op is Op.AND and operand & _START == _START and (self.is_masked or not self.fields):
            return replace(self, mask=self.mask & operand << UNIT_BITS, fields=self.fields & operand), 0
        if op is Op.OR and operand & _START == 0 and (self.is_masked or in_window):
            return replace(self, fields=self.fields | operand), 0
        if op is Op.ADD and _START < operand < (1 << bits) - _START:
            moved = (operand & _START) << UNIT_BITS
            return replace(self, fields=(self.fields + (operand & ~_START)) % (1 << bits)), moved
        return None
