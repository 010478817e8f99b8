"""Named barriers and mbarriers."""

from functools import partial, reduce

from cuq_lsp.kernel.expr import BLOCK, ZERO, Binary, Const, Expr, Op, Var
from cuq_lsp.kernel.origin import MBARRIER_WORD, TRY_WAIT
from cuq_lsp.kernel.program import LARGEST_COUNT, WARP_SIZE, Space
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Await,
    Because,
    Close,
    If,
    Load,
    Open,
    Order,
    Queue,
    Scope,
    Signal,
    Strong,
    Unsupported,
)
from cuq_lsp.lower.ptx.addresses import SPACES, access_at, located
from cuq_lsp.lower.ptx.clusters import RANK_STRIDE, owner_of
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.host import Address
from cuq_lsp.lower.ptx.qualifiers import Qualifiers
from cuq_lsp.lower.ptx.syntax import Instruction, Name, Operand
from cuq_lsp.lower.ptx.types import U32, Type

NAMED_ARRIVAL = Signal(None, Strong(Order.RELEASE, Scope.CTA))
NAMED_WAIT = Await(None, Strong(Order.ACQUIRE, Scope.CTA), by_parity=False)
_X, _Y, _Z = BLOCK
BLOCK_THREADS = Binary(Op.MUL, Binary(Op.MUL, _X, _Y), _Z)
IS_RAGGED = Binary(Op.MOD, BLOCK_THREADS, Const(WARP_SIZE))
RAGGED = "a named barrier for a block that may not be made of whole warps"

_SCOPES = {"cta": Scope.CTA, "cluster": Scope.GPU}
_ONE, _TOKEN = Const(1), Type("b", 64)
_REMEMBERED = 4  # arrivals at the mbarriers of one buffer, for the tokens that they gave
_STALE_TOKEN = "an mbarrier wait whose token may not be that of the thread's latest arrival there"


def named_barrier(frame: Frame, instruction: Instruction, waits: bool) -> None:
    """Without a count it is for the whole block."""
    name, *count = instruction.operands
    known = frame.constant(name)
    number = frame.number(name, U32) if known is None else Const(known)
    if not count:
        with frame.when(IS_RAGGED):
            frame.statements.append(Unsupported(frame.host.site(RAGGED)))
    amount = frame.number(count[0], U32) if count else BLOCK_THREADS
    frame.operate(instruction, "named barrier arrival", NAMED_ARRIVAL, ZERO, number, amount, ZERO)
    if waits:
        frame.operate(instruction, "named barrier wait", NAMED_WAIT, ZERO, number, ZERO, ZERO)


def mbarrier(frame: Frame, instruction: Instruction) -> None:
    qualifiers = Qualifiers(instruction)
    action = qualifiers.take(instruction.qualifiers[:1])
    space = qualifiers.take(SPACES)
    if action in ("init", "inval"):
        _open_or_close(frame, instruction, space, action == "init")
    elif action in ("arrive", "arrive_drop"):
        _arrive(frame, instruction, space, qualifiers, action == "arrive_drop")
    elif action in ("expect_tx", "complete_tx"):
        memory, amount = operands_of(instruction, 2)
        change = Binary(Op.ADD if action == "expect_tx" else Op.SUB, ZERO, _byte_count(frame, amount))
        gate, strong = gate_at(frame, instruction, memory, space), _strength(qualifiers, Order.RELAXED)
        signal(frame, instruction, "mbarrier byte count", gate, strong, ZERO, change)
    elif action in ("try_wait", "test_wait"):
        _wait(frame, instruction, space, qualifiers)
    elif action == "pending_count":
        frame.write(operands_of(instruction, 2)[0], frame.arbitrary("an mbarrier's pending count", 20))
    else:
        raise not_modelled(instruction)
    qualifiers.finish("b64")


def _byte_count(frame: Frame, operand: Operand) -> Expr:
    amount, site = (
        frame.number(operand, U32),
        frame.host.site("a count of more bytes than an mbarrier can hold"),
    )
    frame.statements.append(Assume(site, Binary(Op.LE, amount, Const(LARGEST_COUNT)), Because.BOUNDS))
    return amount


def gate_at(frame: Frame, instruction: Instruction, memory: Operand, space: str) -> Address:
    address = located(frame, instruction, memory, space)
    if frame.host.buffer(address.buffer).space is not Space.SHARED:
        raise not_modelled(instruction, " on an mbarrier that is not in shared memory")
    return address


def signal(
    frame: Frame,
    instruction: Instruction,
    operation: str,
    gate: Address,
    strong: Strong,
    arrivals: Expr,
    expected_bytes: Expr = ZERO,
    after: Queue | None = None,
    leaving: bool = False,
) -> Expr:
    """Gives the token."""
    distance, own = owner_of(frame, gate)
    made = Signal(own.buffer, strong, after, leaving)
    frame.operate(instruction, operation, made, distance, own.offset, arrivals, expected_bytes)
    if after:
        return ZERO
    # Counting on from an unknown start, branches that each arrive once give the same token.
    counter = frame.host.token_register()
    frame.statements.append(Assign(counter, Binary(Op.ADD, Var(counter), _ONE)))
    token = frame.hold(_TOKEN.view(Var(counter)))
    place = Binary(Op.ADD, own.offset, Binary(Op.MUL, distance, Const(RANK_STRIDE)))
    history = _history(frame, own.buffer)
    shifted: list[tuple[Expr, Expr]] = [(place, token), *history[:-1]]
    for (where, which), values in zip(history[::-1], shifted[::-1], strict=True):
        frame.statements += [Assign(where.index, values[0]), Assign(which.index, values[1])]
    return token


def _history(frame: Frame, buffer: int) -> list[tuple[Var, Var]]:
    """Where the thread's latest arrivals were, and their tokens; the latest first."""
    register = partial(frame.host.lasting_register, buffer)
    return [(Var(register(2 * age)), Var(register(2 * age + 1))) for age in range(_REMEMBERED)]


def _open_or_close(frame: Frame, instruction: Instruction, space: str, opens: bool) -> None:
    memory, *count = operands_of(instruction, 1 + opens)
    distance, own = owner_of(frame, gate_at(frame, instruction, memory, space))
    if opens:
        word = access_at(frame, own, 8, 8)  # read only so that its bounds and alignment are checked
        frame.result(partial(Load, frame.site(instruction, MBARRIER_WORD), access=word))
        amount = frame.number(count[0], U32)
        frame.operate(instruction, "mbarrier init", Open(own.buffer), distance, own.offset, amount, ZERO)
    else:
        frame.operate(instruction, "mbarrier inval", Close(own.buffer), distance, own.offset, ZERO, ZERO)


def _arrive(
    frame: Frame, instruction: Instruction, space: str, qualifiers: Qualifiers, leaving: bool
) -> None:
    expects = qualifiers.has("expect_tx")
    if qualifiers.has("noComplete"):
        frame.host.doubt("a `noComplete` arrival may complete its phase")
    has_amount = expects or len(instruction.operands) == 3
    target, memory, *rest = operands_of(instruction, 2 + has_amount)
    arrivals = frame.number(rest[0], U32) if rest and not expects else _ONE
    expected = _byte_count(frame, rest[0]) if expects else ZERO
    gate, strong = gate_at(frame, instruction, memory, space), _strength(qualifiers, Order.RELEASE)
    token = signal(frame, instruction, "mbarrier arrival", gate, strong, arrivals, expected, leaving=leaving)
    frame.write(target, token)


def _wait(frame: Frame, instruction: Instruction, space: str, qualifiers: Qualifiers) -> None:
    """An attempt either blocks until the phase is over, or fails and orders nothing."""
    by_parity = qualifiers.has("parity")
    target, memory, phase, *_ = operands_of(instruction, 3 + (len(instruction.operands) == 4))
    distance, own = owner_of(frame, gate_at(frame, instruction, memory, space))
    by_parity = by_parity or frame.constant(phase) == 0  # the hardware keeps only a parity in a token
    parity = Binary(Op.MOD, frame.number(phase, U32), Const(2)) if by_parity else ZERO
    if not by_parity:
        is_stale = Binary(Op.EQ, _is_latest(frame, own, frame.number(phase, _TOKEN)), ZERO)
        refusal = Unsupported(frame.host.site(_STALE_TOKEN))
        frame.statements.append(If(frame.host.site("branch"), is_stale, (refusal,)))
    succeeds = Binary(Op.EQ, frame.arbitrary(TRY_WAIT, 1), ZERO)
    wait = Await(own.buffer, _strength(qualifiers, Order.ACQUIRE), by_parity)
    with frame.when(succeeds):
        frame.operate(instruction, "mbarrier wait", wait, distance, own.offset, parity, ZERO)
    if not isinstance(target, Name):
        raise not_modelled(instruction)
    frame.write(target, succeeds)


def _is_latest(frame: Frame, gate: Address, token: Expr) -> Expr:
    """The simplifier has to show that it holds."""

    def or_earlier(earlier: Expr, arrival: tuple[Var, Var]) -> Expr:
        is_here, is_it = Binary(Op.EQ, arrival[0], gate.offset), Binary(Op.EQ, arrival[1], token)
        elsewhere = Binary(Op.BOTH, Binary(Op.EQ, is_here, ZERO), earlier)
        return Binary(Op.EITHER, Binary(Op.BOTH, is_here, is_it), elsewhere)

    none: Expr = ZERO
    return reduce(or_earlier, reversed(_history(frame, gate.buffer)), none)


def _strength(qualifiers: Qualifiers, default: Order) -> Strong:
    order = qualifiers.take((default.value, "relaxed"))
    return Strong(Order(order) if order else default, _SCOPES[qualifiers.take(_SCOPES) or "cta"])
