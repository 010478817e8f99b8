"""What each backend really emits for an atomic operation or fence. See `docs/backends.md`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from cuq_lsp.kernel.pretty import qualifiers
from cuq_lsp.kernel.stmt import Order, Scope, Strong
from cuq_lsp.rust.model import Backend, Dialect

ORDERINGS = ("Relaxed", "Acquire", "Release", "AcqRel", "SeqCst")

SCOPED_MODEL_SM = 70  # the first target with `.acquire`, `.release` and `fence`
_SCOPED_ATOM_SM = 60
_WIDE_ATOM_SM = 32
_ONE_SIDED_FENCE_SM = 90
_ONE_SIDED_FENCE_PTX = 86
_FIRST_SM_WITH_THAT_PTX = 100
_LLVM_ORDERS_EXCHANGE = 21
_LLVM_ORDERS_UPDATES = 23

_ATOM_OPERATIONS = {
    "swap": "exch",
    "compare_exchange": "cas",
    "fetch_add": "add",
    "fetch_sub": "add",
    "fetch_and": "and",
    "fetch_or": "or",
    "fetch_xor": "xor",
    "fetch_nand": "cas",
    "fetch_min": "min",
    "fetch_max": "max",
}
_BITWISE = ("fetch_and", "fetch_or", "fetch_xor")
OPERATIONS = frozenset({"load", "store", "fence", *_ATOM_OPERATIONS})


@dataclass(frozen=True, slots=True)
class Request:
    """What the source asks for."""

    operation: str  # one of OPERATIONS
    width: int  # bytes; 0 for a fence
    orderings: tuple[str, ...]  # a compare-exchange has two: success, then failure
    scope: Scope = Scope.SYS

    @property
    def sequential(self) -> bool:
        return "SeqCst" in self.orderings

    @property
    def acquires(self) -> bool:
        return self.operation != "store" and bool({"Acquire", "AcqRel", "SeqCst"} & {*self.orderings})

    @property
    def releases(self) -> bool:
        return self.operation != "load" and (self.sequential or self.orderings[0] in ("Release", "AcqRel"))


@dataclass(frozen=True, slots=True)
class Emitted:
    """One access or fence, perhaps between two fences."""

    strong: Strong
    ptx: str
    before: Strong | None = None
    after: Strong | None = None
    caveat: str = ""  # why this is weaker than the source reads
    error: str = ""  # why it does not compile; the other fields then give what the source means


def emitted(backend: Backend, request: Request) -> Emitted:
    """An invalid ordering gives what its valid neighbour would."""
    return _DIALECTS[backend.dialect](backend, request)


def is_valid(operation: str, orderings: Sequence[str]) -> bool:
    return valid_neighbours(operation, orderings) == tuple(orderings)


def valid_neighbours(operation: str, orderings: Sequence[str]) -> tuple[str, ...]:
    """Each ordering that Rust would panic on is replaced by the nearest one that it accepts."""
    reading = {"Release": "Acquire", "AcqRel": "Acquire"}
    by_position = {
        "load": [reading],
        "store": [{"Acquire": "Release", "AcqRel": "Release"}],
        "fence": [{"Relaxed": "AcqRel"}],
        "compare_exchange": [{}, reading],
    }.get(operation, [{}])
    return tuple(table.get(name, name) for table, name in zip(by_position, orderings, strict=True))


def _stock(backend: Backend, request: Request) -> Emitted:
    if request.operation == "fence":
        return _fence(backend, request)
    if request.operation in ("load", "store"):
        return _load_or_store(backend, request)
    if request.operation == "compare_exchange":
        return _narrow_exchange(backend, request) if request.width < 4 else _ordered_atom(backend, request)
    if _is_emulated(backend, request):
        loop = _ordered_atom(backend, replace(request, operation="compare_exchange"), request.operation)
        return replace(loop, ptx=f"{loop.ptx} in a loop")
    if backend.llvm >= _LLVM_ORDERS_UPDATES:
        return _ordered_atom(backend, request)
    return _bare_atom(request, f"LLVM {backend.llvm}", request.operation)


def _oxide(backend: Backend, request: Request) -> Emitted:
    if request.operation == "fence":
        return replace(_fence(backend, request), error="cuda-oxide does not compile `fence` from `core`")
    if request.operation in ("load", "store"):
        return _load_or_store(backend, request)
    if request.operation == "compare_exchange":
        return _stock(backend, request)
    # The operation itself is relaxed, and cuda-oxide adds the fences.
    scope = request.scope if backend.llvm >= _LLVM_ORDERS_UPDATES else min(request.scope, Scope.GPU)
    atom = Emitted(Strong(Order.RELAXED, scope), f"atom.{_ATOM_OPERATIONS[request.operation]}")
    before = Strong(Order.SC if request.sequential else Order.RELEASE, request.scope)
    after = Strong(Order.SC if request.sequential else Order.ACQUIRE, request.scope)
    return _between(backend, before if request.releases else None, atom, after if request.acquires else None)


def _rust_cuda(backend: Backend, request: Request) -> Emitted:
    """Only `core::sync::atomic` comes here: cuda_std's own atomics are inline PTX."""
    if request.operation == "fence":
        return replace(_fence(backend, request), error="Rust-CUDA does not compile `fence` from `core`")
    as_update = {"load": "fetch_or", "store": "swap"}.get(request.operation, request.operation)
    atom = _bare_atom(replace(request, operation=as_update), "Rust-CUDA", request.operation)
    caveat = f"Rust-CUDA is not known to keep the ordering of `{request.operation}` from `core`"
    return replace(atom, caveat=caveat if atom.caveat else "")


_DIALECTS: dict[Dialect, Callable[[Backend, Request], Emitted]] = {
    Dialect.STOCK: _stock,
    Dialect.OXIDE: _oxide,
    Dialect.RUST_CUDA: _rust_cuda,
}


def _fence(backend: Backend, request: Request) -> Emitted:
    order = Order.SC if request.sequential else _order(request.acquires, request.releases)
    strong = _available(backend, Strong(order, request.scope))
    return Emitted(strong, _fence_text(backend, strong))


def _load_or_store(backend: Backend, request: Request) -> Emitted:
    is_load = request.operation == "load"
    opcode = "ld" if is_load else "st"
    ordered = request.orderings[0] != "Relaxed"
    order = (Order.ACQUIRE if is_load else Order.RELEASE) if ordered else Order.RELAXED
    strong = Strong(order, request.scope)
    if backend.sm < SCOPED_MODEL_SM and not ordered:
        return Emitted(Strong(order, Scope.SYS), f"{opcode}.volatile")
    access = Emitted(strong, f"{opcode}.{qualifiers(strong)}")
    if backend.sm < SCOPED_MODEL_SM:
        error = f"`{request.operation}({request.orderings[0]})` does not compile below sm_{SCOPED_MODEL_SM}"
        access = replace(access, error=error)
    return _between(backend, Strong(Order.SC, request.scope) if request.sequential else None, access, None)


def _is_emulated(backend: Backend, request: Request) -> bool:
    """Whether LLVM expands the update into a compare-and-swap loop."""
    return (
        request.operation == "fetch_nand"
        or (request.width < 4 and request.operation not in _BITWISE)
        or (request.width == 8 and backend.sm < _WIDE_ATOM_SM)
    )


def _bare_atom(request: Request, culprit: str, asked: str) -> Emitted:
    text = f"atom.{_ATOM_OPERATIONS[request.operation]}"
    caveat = f"{culprit} emits `{asked}` as a relaxed `{text}`, whatever its ordering"
    lost = request.acquires or request.releases
    return Emitted(Strong(Order.RELAXED, min(request.scope, Scope.GPU)), text, caveat=caveat if lost else "")


def _ordered_atom(backend: Backend, request: Request, asked: str = "") -> Emitted:
    asked = asked or request.operation
    if backend.llvm < _LLVM_ORDERS_EXCHANGE:
        return _bare_atom(request, f"LLVM {backend.llvm}", asked)
    # The fence that leads a sequentially consistent operation does its releasing.
    before = Strong(Order.SC, request.scope) if request.sequential else None
    opcode = _ATOM_OPERATIONS[request.operation]
    if backend.sm >= SCOPED_MODEL_SM:
        strong = Strong(_order(request.acquires, request.releases and not before), request.scope)
        return _between(backend, before, Emitted(strong, f"atom.{qualifiers(strong)}.{opcode}"), None)
    atom = _bare_atom(request, f"LLVM, below sm_{SCOPED_MODEL_SM},", asked)
    if backend.sm >= _SCOPED_ATOM_SM:
        text = f"atom.{request.scope.name.lower()}.{opcode}"
        atom = replace(atom, strong=Strong(Order.RELAXED, request.scope), ptx=text)
    return _between(backend, before, atom, None)


def _narrow_exchange(backend: Backend, request: Request) -> Emitted:
    """A relaxed loop on the surrounding word, between fences."""
    if backend.llvm < _LLVM_ORDERS_EXCHANGE:
        return _ordered_atom(backend, request)
    atom = _ordered_atom(backend, replace(request, orderings=("Relaxed", "Relaxed")))
    before = Strong(Order.SC if request.sequential else Order.RELEASE, request.scope)
    after = Strong(Order.ACQUIRE, request.scope)
    return _between(backend, before if request.releases else None, atom, after if request.acquires else None)


def _between(backend: Backend, before: Strong | None, access: Emitted, after: Strong | None) -> Emitted:
    before, after = (fence and _available(backend, fence) for fence in (before, after))
    first, last = (_fence_text(backend, fence) if fence else "" for fence in (before, after))
    return replace(access, before=before, after=after, ptx="; ".join(filter(None, (first, access.ptx, last))))


def _available(backend: Backend, fence: Strong) -> Strong:
    """Older targets have no one-sided fence, and the oldest only `membar`, which is `fence.sc`."""
    if backend.sm < SCOPED_MODEL_SM or fence.order is Order.SC:
        return Strong(Order.SC, fence.scope)
    is_recent = backend.ptx >= _ONE_SIDED_FENCE_PTX or backend.sm >= _FIRST_SM_WITH_THAT_PTX
    return fence if is_recent and backend.sm >= _ONE_SIDED_FENCE_SM else Strong(Order.ACQ_REL, fence.scope)


def _fence_text(backend: Backend, fence: Strong) -> str:
    if backend.sm >= SCOPED_MODEL_SM:
        return f"fence.{qualifiers(fence)}"
    return "membar." + ("cta", "gl", "sys")[fence.scope]


def _order(acquires: bool, releases: bool) -> Order:
    if acquires:
        return Order.ACQ_REL if releases else Order.ACQUIRE
    return Order.RELEASE if releases else Order.RELAXED
