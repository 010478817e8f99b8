"""A plain interpreter of one block, in which an undefined value is None. It is not the search's."""

from cuq_lsp.kernel import stmt
from cuq_lsp.kernel.evaluate import OPERATORS
from cuq_lsp.kernel.expr import Binary, Const, Geometry, Op, Param, Select, Special, Var
from cuq_lsp.kernel.program import Space
from tests.support.execution import executed


class _Used(Exception):
    pass


def uses_undefined(kernel, threads, arguments, backwards=False):
    """Each thread in turn runs until it meets the others. A block is at most one warp."""
    memory = {}
    running = {rank: _thread(kernel, rank, threads, arguments, memory) for rank in range(threads)}
    waiting, received = {}, dict.fromkeys(running)
    try:
        while received:
            for rank in sorted(received, reverse=backwards):
                try:
                    waiting[rank] = running[rank].send(received[rank])
                except StopIteration:
                    del running[rank]
            received = dict(_released(waiting, running))
            waiting = {rank: arrival for rank, arrival in waiting.items() if rank not in received}
    except _Used:
        return True
    return False


def _released(waiting, running):
    for rank, (meeting, mask, _, lane) in waiting.items():
        named = [other for other in running if mask >> other & 1]
        if rank in named and all(waiting[other][:2] == (meeting, mask) for other in named):
            yield rank, waiting[lane][2] if lane in named else None


def _thread(kernel, rank, threads, arguments, memory):
    registers = {}

    def value(expr):
        match expr:
            case Const(number):
                return number
            case Var(index):
                return registers.get(index, 0)
            case Param(index):
                return arguments[index]
            case Special(geometry, _):
                return {Geometry.THREAD_IDX: rank, Geometry.BLOCK_DIM: threads}[geometry]
            case Select(test, yes, no):
                return None if value(test) is None else value(yes if value(test) else no)
            case Binary(op, left, right):
                operands = value(left), value(right)
                if op in (Op.MUL, Op.BOTH) and 0 in operands:
                    return 0
                return None if None in operands else int(OPERATORS[op](*operands))

    def used(expr):
        if value(expr) is None:
            raise _Used
        return value(expr)

    for each in executed(kernel.body, used):
        if isinstance(each, stmt.Assign):
            registers[each.target] = value(each.value)
        elif isinstance(each, stmt.Meet):
            meeting, mask = (each.site, -1) if each.mask is None else (each.collective, used(each.mask))
            registers[each.target] = yield meeting, mask, value(each.offer), used(each.lane)
        elif isinstance(each, stmt.MemoryStmt):
            space = kernel.buffers[each.access.buffer].space
            cell = each.access.buffer, rank if space is Space.LOCAL else 0, used(each.access.offset)
            if not isinstance(each, stmt.Store):
                registers[each.target] = memory.get(cell)
            if not isinstance(each, stmt.Load):
                memory[cell] = used(each.value) if space is Space.GLOBAL else value(each.value)
