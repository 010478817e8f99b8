"""Runs one thread of a PTX kernel."""

from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.kernel.program import WARP_SIZE, coordinates
from cuq_lsp.kernel.stmt import Collective, Order, Scope, Strong
from tests.validation.ptx.actions import Access, End, Fence, Meeting, NotModelled
from tests.validation.ptx.arithmetic import operation, types_of

_STACK = 1 << 32
_ARGUMENT_SPAN = 1 << 40
_SCOPES = {"cta": Scope.CTA, "gpu": Scope.GPU, "gl": Scope.GPU, "sys": Scope.SYS}
_ORDERS = {order.value: order for order in Order}
_UPDATES = {
    "exch": lambda old, x: x,
    "cas": lambda old, expected, x: x if old == expected else old,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}
_PANIC = "rust_begin_unwind"


def argument_address(number):
    """Where the buffer of a pointer argument lies."""
    return (number + 1) * _ARGUMENT_SPAN + _ARGUMENT_SPAN // 2


class _Ended(Exception):
    pass


class PtxThread:
    """An access names its buffer as ("argument", number) or ("variable", number in the module)."""

    def __init__(self, module, launch, thread, count_step):
        self._module, self._count_step = module, count_step
        self._stack = bytearray()
        self._carry = 0
        self._lane = thread.rank % WARP_SIZE
        geometry = {
            "tid": coordinates(thread.rank, launch.block),
            "ctaid": coordinates(thread.block, launch.grid),
            "ntid": launch.block,
            "nctaid": launch.grid,
        }
        self._special = {"%laneid": self._lane, "WARP_SZ": WARP_SIZE}
        for name, extent in geometry.items():
            self._special |= {f"%{name}.{axis}": value for axis, value in zip("xyz", extent, strict=True)}

    def run(self, entry, arguments):
        """`arguments` has the bytes of each parameter."""
        addresses = [self._push(each) for each in arguments]
        try:
            yield from self._call(self._module.addresses[entry], (), addresses)
            yield End("returns")
        except _Ended as ended:
            yield End(str(ended))

    def _push(self, contents):
        self._stack += bytes(-len(self._stack) % 128)
        address = _STACK + len(self._stack)
        self._stack += contents
        return address

    def _call(self, address, results, arguments):
        """A parameter or result is the caller's variable under another name."""
        function = self._module.functions.get(address)
        if function is None:
            name = next((name for name, at in self._module.addresses.items() if at == address), "nothing")
            raise _Ended("panics") if name.endswith(_PANIC) else NotModelled(f"a call of `{name}`")
        height, position = len(self._stack), 0
        names = (variable.name for variable in function.results + function.parameters)
        registers = self._special | dict(zip(names, (*results, *arguments), strict=True))
        registers |= {variable.name: self._push(bytes(variable.size)) for variable in function.private}
        while position < len(function.instructions):
            each, position = function.instructions[position], position + 1
            self._count_step()
            if each.guard and not _read(registers, each.guard) & 1:
                continue
            if each.opcode == "ret":
                break
            if each.opcode == "bra":
                position = function.labels[each.operands[0]]
            elif each.opcode == "brx":
                targets = function.instructions[function.labels[each.operands[1]]].operands
                position = function.labels[targets[_read(registers, each.operands[0]) % 2**32]]
            elif handler := _HANDLERS.get(each.opcode):
                yield from handler(self, each, registers)
            else:
                self._compute(each, registers)
        del self._stack[height:]

    def _compute(self, each, registers):
        if each.opcode in ("trap", "exit"):
            raise _Ended("panics" if each.opcode == "trap" else "returns")
        if each.opcode in ("nanosleep", "branchtargets"):
            return
        target, *sources = each.operands or (None,)
        if isinstance(target, tuple) or any(isinstance(source, tuple) for source in sources):
            _move_vector(registers, target, sources[0], types_of(each.qualifiers)[0][1])
            return
        values = [_read(registers, source) for source in sources]
        if "cc" in each.qualifiers or each.opcode in ("addc", "subc"):
            bits, sign = types_of(each.qualifiers)[0][1], 1 if each.opcode.startswith("add") else -1
            carry = self._carry if each.opcode.endswith("c") else 0
            registers[target] = values[0] % 2**bits + sign * (values[1] % 2**bits + carry)
            self._carry = int(not 0 <= registers[target] < 2**bits)
        else:
            registers[target] = operation(each.opcode, each.qualifiers)(*values)

    def _invoke(self, each, registers):
        operands = list(each.operands)
        results = operands.pop(0) if isinstance(operands[0], tuple) else ()
        arguments = operands[1] if len(operands) > 1 else ()
        addresses = ([registers[name] for name in names] for names in (results, arguments))
        yield from self._call(_read(registers, operands[0]) % 2**64, *addresses)

    def _load(self, each, registers):
        (letter, bits), (targets, address) = types_of(each.qualifiers)[0], each.operands
        for at, target in enumerate(_elements(targets)):
            value = yield from self._access("load", each, registers, address, at)
            registers[target] = wrap(bits, letter == "s", value)

    def _store(self, each, registers):
        address, sources = each.operands
        for at, source in enumerate(_elements(sources)):
            value = _read(registers, source)
            yield from self._access("store", each, registers, address, at, lambda _, value=value: value)

    def _update(self, each, registers):
        target, address, *sources = each.operands if each.opcode == "atom" else ("_", *each.operands)
        [(letter, bits)] = types_of(each.qualifiers)
        name = next(
            q for q in each.qualifiers if q in _UPDATES or q in ("add", "min", "max", "and", "or", "xor")
        )
        compute = _UPDATES.get(name) or operation(name, (f"{letter}{bits}",))
        values = [_read(registers, source) % 2**bits for source in sources]
        registers[target] = yield from self._access(
            "update", each, registers, address, 0, lambda old: compute(old, *values)
        )

    def _access(self, kind, each, registers, operand, element, written=None):
        width = types_of(each.qualifiers)[0][1] // 8
        address = _read(registers, operand.base) + operand.displacement + element * width
        address %= 2**32 if any(q.startswith("shared") for q in each.qualifiers) else 2**64
        if 0 <= address - _STACK < len(self._stack):
            cell = slice(address - _STACK, address - _STACK + width)
            old = int.from_bytes(self._stack[cell], "little")
            if written:
                self._stack[cell] = (written(old) % 256**width).to_bytes(width, "little")
            return old
        if address >= _ARGUMENT_SPAN:
            number = address // _ARGUMENT_SPAN - 1
            buffer, offset = ("argument", number), address - argument_address(number)
        else:
            number, offset = self._module.variable_at(address)
            buffer = "variable", number
        return (yield Access(kind, buffer, offset, width, _strength(each), written))

    def _fence(self, each, _):
        if "proxy" in each.qualifiers:
            raise NotModelled("a proxy fence")
        yield Fence(_strength(each))

    def _barrier(self, each, registers):
        qualifiers, operands = each.qualifiers, each.operands
        if "warp" in qualifiers:
            yield Meeting(_read(registers, operands[0]) % 2**32)
        elif "red" in qualifiers and len(operands) == 3:
            collective = next((Collective(q) for q in qualifiers if q in ("and", "or")), Collective.SUM)
            registers[operands[0]] = yield Meeting(None, collective, _read(registers, operands[2]) & 1)
        elif "sync" in qualifiers and operands == (0,):
            yield Meeting(None)
        else:
            raise NotModelled("a named barrier")

    def _shuffle(self, each, registers):
        offer, amount, control, mask = (_read(registers, source) % 2**32 for source in each.operands[1:])
        own, segment = self._lane, control >> 8 & 31
        first, limit = own & segment, own & segment | control & 31 & ~segment
        amount, mode = amount % 32, each.qualifiers[1]
        lane = {
            "up": own - amount,
            "down": own + amount,
            "bfly": own ^ amount,
            "idx": first | amount & ~segment,
        }[mode]
        is_valid = lane >= limit if mode == "up" else lane <= limit
        target, _, predicate = (name.strip() for name in each.operands[0].partition("|"))
        received = yield Meeting(mask, Collective.SHUFFLE, offer, lane if is_valid else own)
        registers[target], registers[predicate] = offer if received is None else received, int(is_valid)

    def _vote(self, each, registers):
        target, offer, mask = each.operands
        mode = each.qualifiers[1]
        if mode not in ("all", "any", "ballot"):
            raise NotModelled(f"`vote.sync.{mode}`")
        collective = {"all": Collective.AND, "any": Collective.OR, "ballot": Collective.BALLOT}[mode]
        registers[target] = yield Meeting(
            _read(registers, mask) % 2**32, collective, _read(registers, offer) & 1
        )


_HANDLERS = {
    "call": PtxThread._invoke,
    "ld": PtxThread._load,
    "ldu": PtxThread._load,
    "st": PtxThread._store,
    "atom": PtxThread._update,
    "red": PtxThread._update,
    "fence": PtxThread._fence,
    "membar": PtxThread._fence,
    "bar": PtxThread._barrier,
    "barrier": PtxThread._barrier,
    "shfl": PtxThread._shuffle,
    "vote": PtxThread._vote,
}


def _read(registers, operand):
    """One of rustc's registers is read before it is written only where any value will do."""
    if isinstance(operand, int):
        return operand
    if operand in registers:
        return registers[operand]
    if operand[0] == "!":
        return ~_read(registers, operand[1:])
    if operand[0] == "%" and operand[1:].rstrip("0123456789") in ("p", "rs", "r", "rd", "rq"):
        return 0
    raise NotModelled(f"the operand `{operand}`")


def _elements(operand):
    return operand if isinstance(operand, tuple) else (operand,)


def _move_vector(registers, target, source, bits):
    targets, sources = _elements(target), _elements(source)
    step = bits // len(sources)
    whole = sum(_read(registers, each) % 2**step << at * step for at, each in enumerate(sources))
    registers.update({each: whole >> at * bits // len(targets) for at, each in enumerate(targets)})


def _strength(each):
    order = next((_ORDERS[q] for q in each.qualifiers if q in _ORDERS), None)
    scope = next((_SCOPES[q] for q in each.qualifiers if q in _SCOPES), Scope.GPU)
    if "volatile" in each.qualifiers:
        return Strong(Order.RELAXED, Scope.SYS)
    default = {"atom": Order.RELAXED, "red": Order.RELAXED, "fence": Order.ACQ_REL, "membar": Order.SC}
    order = order or default.get(each.opcode)
    return order and Strong(order, scope)
