"""Fences between threads and between proxies."""

from cuq_lsp.kernel.stmt import Fence, OpenFence, Order, ProxyFence, Strong
from cuq_lsp.lower.ptx.addresses import OF_CLUSTER
from cuq_lsp.lower.ptx.frame import Frame, not_modelled, operands_of
from cuq_lsp.lower.ptx.memory import MEMBAR_LEVELS, ORDERS, PTX_SCOPES
from cuq_lsp.lower.ptx.syntax import Instruction

_PROXY_SPACES = {
    "": (True, True),
    "global": (False, True),
    "shared::cta": (True, False),
    OF_CLUSTER: (True, False),
}
_RESTRICTED = (
    ["release", "sync_restrict::shared::cta", "cluster"],
    ["acquire", "sync_restrict::shared::cluster", "cluster"],
)


def fence(frame: Frame, instruction: Instruction) -> None:
    match instruction.qualifiers:
        case ["proxy", "tensormap::generic" | "alias", *_]:
            return  # a write to a tensor map is refused, and no buffer has two addresses
        case ["proxy", "async", *space] if ".".join(space) in _PROXY_SPACES:
            frame.operate(instruction, "proxy fence", ProxyFence(*_PROXY_SPACES[".".join(space)]))
        case ["proxy", "async::generic", *half] if half in _RESTRICTED:  # `lower/proxies.py` judges it
            frame.operate(instruction, "proxy fence", ProxyFence(shared=True, global_=False))
        case ["mbarrier_init", "release", "cluster"]:
            frame.operate(instruction, "mbarrier init fence", OpenFence())
        case [order, _, scope] if instruction.qualifiers in _RESTRICTED:
            frame.host.doubt("a fence with `sync_restrict` was taken to order all memory")
            _between_threads(frame, instruction, [order, scope])
        case qualifiers:
            _between_threads(frame, instruction, qualifiers)
    operands_of(instruction, 0)


def _between_threads(frame: Frame, instruction: Instruction, qualifiers: list[str]) -> None:
    is_membar = instruction.opcode == "membar"
    levels = MEMBAR_LEVELS if is_membar else PTX_SCOPES
    scopes = [levels[name] for name in qualifiers if name in levels]
    rest = [name for name in qualifiers if name not in levels]
    allowed = [[]] if is_membar else [[], ["sc"], ["acq_rel"], ["acquire"], ["release"]]
    if len(scopes) != 1 or rest not in allowed:
        raise not_modelled(instruction)
    order = Order.SC if is_membar else ORDERS[rest[0]] if rest else Order.ACQ_REL
    frame.statements.append(Fence(frame.site(instruction, "fence"), Strong(order, scopes[0])))
