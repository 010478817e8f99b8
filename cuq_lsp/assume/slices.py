"""Keeps executions within the lengths that slices carry or comments state, even past `get_unchecked`."""

from collections.abc import Iterable
from dataclasses import replace

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Scalar
from cuq_lsp.kernel.stmt import Access, Assume, Because, Load, Stmt, Store, Update
from cuq_lsp.kernel.walk import access_of, by_site, expressions, rewrite, statements, subexpressions
from cuq_lsp.search.witness import Witness

_LENGTH = Scalar(64, is_length=True)


def with_length(lowered: Lowered, buffer: int) -> tuple[Lowered, Param]:
    """The argument that counts the pointees of a buffer, appended unless it is there already."""
    name = length_name(lowered, buffer)
    if name not in lowered.param_names:
        kernel = replace(lowered.kernel, params=(*lowered.kernel.params, _LENGTH))
        lowered = replace(lowered, kernel=kernel, param_names=(*lowered.param_names, name))
    return lowered, Param(lowered.param_names.index(name))


def length_name(lowered: Lowered, buffer: int) -> str:
    """Dynamic shared memory or a static may have the name of an argument."""
    name = lowered.buffer_origins[buffer].name
    earlier = sum(origin.name == name for origin in lowered.buffer_origins[:buffer])
    return f"{name}{f' #{earlier + 1}' * bool(earlier)}.len()"


def kept_within_slices(lowered: Lowered, requires: Iterable[Expr]) -> Lowered:
    """Assumes each length that the kernel or a requirement reads. Any other is as long as it needs to be."""
    kernel, lengths = lowered.kernel, lengths_of(lowered)
    if not lengths:
        return lowered
    exprs = (*requires, *(expr for stmt in statements(kernel.body) for expr in expressions(stmt)))
    read = {part for expr in exprs for part in subexpressions(expr) if isinstance(part, Param)}

    def guarded(stmt: Stmt) -> tuple[Stmt, ...]:
        if not isinstance(stmt, Load | Store | Update) or lengths.get(stmt.access.buffer) not in read:
            return (stmt,)
        buffer = stmt.access.buffer
        size = Binary(Op.MUL, lengths[buffer], Const(lowered.buffer_origins[buffer].shape.size))
        return Assume(stmt.site, inside(stmt.access, size), Because.BOUNDS), stmt

    return replace(lowered, kernel=replace(kernel, body=rewrite(kernel.body, guarded)))


def witness_arguments(lowered: Lowered, witness: Witness) -> tuple[int, ...]:
    """With each length that nothing reads made long enough for the accesses."""
    arguments, lengths, stmts = (
        list(witness.launch.arguments),
        lengths_of(lowered),
        by_site(lowered.kernel.body),
    )
    for event in witness.events:
        access = access_of(stmts[event.site]) if event.site in stmts else None
        if access and (length := lengths.get(access.buffer)):
            last = (event.offset + access.width - 1) // lowered.buffer_origins[access.buffer].shape.size
            arguments[length.index] = max(arguments[length.index], last + 1)
    return tuple(arguments)


def inside(access: Access, size: Expr) -> Expr:
    """That the access lies in the first `size` bytes."""
    end = Binary(Op.ADD, access.offset, Const(access.width))
    return Binary(Op.BOTH, Binary(Op.LE, ZERO, access.offset), Binary(Op.LE, end, size))


def lengths_of(lowered: Lowered) -> dict[int, Param]:
    """By buffer, the argument that counts its elements."""
    params = {name: Param(index) for index, name in enumerate(lowered.param_names)}
    return {
        buffer: params[name]
        for buffer, origin in enumerate(lowered.buffer_origins)
        if (name := length_name(lowered, buffer)) in params and origin.shape.size
    }
