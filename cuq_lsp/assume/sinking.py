"""Moves each overflow assumption down to where its result is first used.

After `let k = x - 1; if x == 0 { a } else { out[k] }`, a thread with `x == 0` then still runs `a`.
The assignments that depend on the result move with it, so that they are simplified under the assumption.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from cuq_lsp.kernel.stmt import Assign, Assume, Body, Loop, Stmt
from cuq_lsp.kernel.walk import assigned, expressions, map_bodies, statements, target_of, variables


@dataclass(frozen=True)
class _Delayed:
    code: Body  # an assignment, and perhaps the assumption about it
    reads: set[int]


def sink_assumptions(body: Body, assumptions: Mapping[int, Assume]) -> Body:
    """Each of the `assumptions` directly follows the one assignment of the register that is its key."""
    return _Sinker(body, assumptions).body(body, {}) if assumptions else body


class _Sinker:
    def __init__(self, body: Body, assumptions: Mapping[int, Assume]) -> None:
        self._assumptions = assumptions
        self._reads = Counter(_reads(statements(body)))
        self._writes = Counter(map(target_of, statements(body)))

    def body(self, body: Body, outer: Mapping[int, _Delayed]) -> Body:
        delayed, output, moved = dict(outer), list[Stmt](), None
        reads_to_come = Counter(_reads(statements(body)))
        for stmt in body:
            own = list(_reads((stmt,)))
            reads_to_come.subtract(_reads(statements((stmt,))))
            if stmt is moved:
                continue
            if isinstance(stmt, Assign) and self._may_wait(stmt.target, reads_to_come):
                moved = self._assumptions.get(stmt.target)
                if moved or not delayed.keys().isdisjoint(own):
                    code = (stmt, moved) if moved else (stmt,)
                    delayed[stmt.target] = _Delayed(code, set(_reads(code)))
                    continue
            changed = assigned((stmt,))
            overtaken = [register for register, each in delayed.items() if not changed.isdisjoint(each.reads)]
            used = _reads(statements((stmt,))) if isinstance(stmt, Loop) else own
            output += _released([*overtaken, *used], delayed)
            output.append(map_bodies(stmt, partial(self.body, outer=delayed)))
        return tuple(output)

    def _may_wait(self, register: int, reads_to_come: Counter[int]) -> bool:
        return self._writes[register] == 1 and reads_to_come[register] == self._reads[register]


def _released(registers: Iterable[int], delayed: dict[int, _Delayed]) -> Iterator[Stmt]:
    """The code of these registers, each after what it reads."""
    needed, pending = set[int](), list(registers)
    for register in pending:
        if register in delayed and register not in needed:
            needed.add(register)
            pending += delayed[register].reads
    for register in [register for register in delayed if register in needed]:
        yield from delayed.pop(register).code


def _reads(stmts: Iterable[Stmt]) -> Iterator[int]:
    return (register for stmt in stmts for expr in expressions(stmt) for register in variables(expr))
