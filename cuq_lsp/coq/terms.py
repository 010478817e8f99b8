"""Kernels and launches as terms of `coq/Kernel`. The theorems are about what this module makes of them."""

from typing import assert_never

from cuq_lsp.coq.data import (
    LONGEST_LITERAL,
    Data,
    Node,
    boolean,
    camel_case,
    chain,
    node,
    option,
    pair,
    positive,
)
from cuq_lsp.kernel import expr as e
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.asynchrony import queues
from cuq_lsp.kernel.layout import Layout
from cuq_lsp.kernel.program import Arrangement, Initially, Kernel, Launch
from cuq_lsp.kernel.walk import statements


def kernel(source: Kernel) -> Node:
    requires = tuple(map(expression, requirements(source)))
    memory = tuple(map(_cell, source.initially)), tuple(map(arrangement, source.arrangements))
    return node("Kernel", _body(source.body, source), requires, *memory)


def arrangement(stated: Arrangement) -> Node:
    of = stated.elements
    how = node(f"Is{camel_case(stated.how.name)}")
    return node("Arrangement", how, of.buffer, of.width, boolean(of.signed), of.stride, of.first)


def requirements(source: Kernel) -> list[e.Expr]:
    """The lowest and highest value of each argument in turn, then the kernel's own assumptions."""
    ranges: list[e.Expr] = []
    for index, scalar in enumerate(source.params):
        ranges.append(e.Binary(e.Op.LE, e.Const(scalar.lowest), e.Param(index)))
        ranges.append(e.Binary(e.Op.LE, e.Param(index), e.Const(scalar.highest)))
    return [*ranges, *source.requires]


def example(launch: Launch) -> Node:
    sizes = node("Extent", *launch.grid), node("Extent", *launch.block)
    return node("Example.Example", *sizes, tuple(launch.arguments), tuple(map(_cell, launch.memory)))


def layout(source: Kernel, allocations: Layout) -> Node:
    listed = tuple(
        node(
            "Bounds.Allocation",
            buffer(index, source),
            expression(each.bytes),
            each.boundary,
            option(None if each.base is None else expression(each.base)),
        )
        for index, each in allocations.items()
    )
    accesses = (each for each in statements(source.body) if isinstance(each, s.MemoryStmt))
    aligned = (pair(site(each.site), each.access.alignment) for each in accesses if each.access.alignment > 1)
    return node("Bounds.Layout", listed, tuple(aligned))


def expression(expr: e.Expr) -> Node:
    match expr:
        case e.Const(value):
            return node("Const", value)
        case e.Var(index):
            return node("Var", positive(index))
        case e.Param(index):
            return node("Param", index)
        case e.Special(geometry, axis):
            return node("Special", node(camel_case(geometry.name)), node(f"Axis{'XYZ'[axis]}"))
        case e.Binary(op, left, right):
            return node("Binary", operator(op), expression(left), expression(right))
        case e.Count(what, operand):
            return node("Count", node(camel_case(what.name)), expression(operand))
        case e.Wrap(bits, signed, operand):
            return node("Wrap", bits, boolean(signed), expression(operand))
        case e.Select(condition, then, otherwise):
            return node("Select", expression(condition), expression(then), expression(otherwise))
        case e.Float(op, bits, left, right):
            return node("Float", node(f"F{camel_case(op.name)}"), bits, expression(left), expression(right))
        case _:
            assert_never(expr)


def operator(op: e.Op) -> Node:
    return node(f"O{camel_case(op.name)}")


def site(index: int) -> Node:
    """Sites and labels count from 0 here and from 1 in Coq."""
    return positive(index + 1)


def buffer(index: int, source: Kernel) -> Node:
    return node(camel_case(source.buffers[index].space.name), index)


def collective(what: s.Collective, at: int) -> Node:
    return node("CAligned", site(at)) if what is s.Collective.ALIGNED else node(f"C{camel_case(what.name)}")


def strength(strong: s.Strong | None) -> Node:
    return node("Weak") if strong is None else node("Strong", *qualifiers(strong))


def qualifiers(strong: s.Strong) -> tuple[Node, Node]:
    return node(camel_case(strong.order.name)), node(camel_case(strong.scope.name))


def asynchrony(source: Kernel) -> Node:
    listed = tuple(pair(site(at), queue(which)) for at, which in queues(source.body).items())
    buffers = list(enumerate(source.buffers))
    distributed = tuple(pair(index, each.share) for index, each in buffers if each.share)
    unready = tuple(index for index, each in buffers if each.unready)
    return node("Asynchrony.Asynchrony", listed, source.cluster, distributed, unready)


def queue(which: s.Queue) -> Node:
    return node(camel_case(which.name))


def gate_kind(buffer: int | None) -> Node:
    return node("Named") if buffer is None else node("InMemory", buffer)


def operation(what: s.AsyncOperation) -> Node:
    operands: tuple[Data, ...]
    match what:
        case s.Open(index) | s.Close(index):
            operands = (index,)
        case s.Signal(index, strong, after, leaving):
            operands = gate_kind(index), strength(strong), option(after and queue(after)), boolean(leaving)
        case s.Await(index, strong, by_parity):
            operands = gate_kind(index), strength(strong), boolean(by_parity)
        case s.ClusterArrive(strong):
            operands = (strength(strong),)
        case s.Commit(which):
            operands = (queue(which),)
        case s.Drain(which, pending, reads_only):
            operands = queue(which), pending, boolean(reads_only)
        case s.ProxyFence(shared, global_):
            operands = boolean(shared), boolean(global_)
        case s.ClusterWait() | s.OpenFence() | s.AwaitPrevious():
            operands = ()
        case _:
            assert_never(what)
    return node(type(what).__name__, *operands)


def _body(body: s.Body, source: Kernel) -> Node:
    parts = tuple(_statement(each, source) for each in body)
    if len(parts) > LONGEST_LITERAL:
        return node("List.fold_right", node("Seq"), node("Skip"), parts)
    return chain((node("Seq", part) for part in parts), node("Skip"))


def _statement(stmt: s.Stmt, source: Kernel) -> Node:
    match stmt:
        case s.Assign(target, value):
            return node("Assign", positive(target), expression(value))
        case s.Havoc(_, target, bits):
            return node("Havoc", positive(target), bits)
        case s.Assert(at, condition):
            return node("If", expression(condition), node("Skip"), node("Fail", site(at)))
        case s.Assume(_, condition):
            return node("Assume", expression(condition))
        case s.Unsupported():
            return node("Assume", expression(e.ZERO))
        case s.Load(at, target, access):
            return node("Load", site(at), positive(target), _access(access, source))
        case s.Store(at, access, value):
            return node("Store", site(at), _access(access, source), expression(value))
        case s.Update(at, target, access, value, reduction):
            operands = _access(access, source), expression(value), boolean(reduction)
            return node("Update", site(at), positive(target), *operands)
        case s.Fence(at, strong):
            return node("Fence", site(at), *qualifiers(strong))
        case s.Meet():
            return _meeting(stmt)
        case s.Operate(at, what, operands):
            return node("Operate", site(at), operation(what), tuple(map(expression, operands)))
        case s.If(_, condition, then, otherwise):
            return node("If", expression(condition), _body(then, source), _body(otherwise, source))
        case s.Loop(_, inner):
            return node("Loop", _body(inner, source))
        case s.Block(label, inner):
            return node("Block", site(label), _body(inner, source))
        case s.Exit(label):
            return node("Exit", site(label))
        case s.Return():
            return node("Return")
        case _:
            assert_never(stmt)


def _access(access: s.Access, source: Kernel) -> Node:
    where = buffer(access.buffer, source), expression(access.offset)
    return node("Access", *where, access.width, strength(access.strong))


def _meeting(meet: s.Meet) -> Node:
    target = option(None if meet.target is None else positive(meet.target))
    mask = option(None if meet.mask is None else expression(meet.mask))
    what = collective(meet.collective, meet.site)
    return node("Meet", site(meet.site), target, mask, what, expression(meet.offer), expression(meet.lane))


def _cell(cell: Initially) -> Node:
    return node("Initially", cell.buffer, option(cell.offset), cell.width, cell.value)
