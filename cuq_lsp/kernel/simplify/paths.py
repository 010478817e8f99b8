"""One control-flow path of constant propagation: its values, its bounds and its output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cuq_lsp.kernel.expr import Expr
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.normalise import normalise
from cuq_lsp.kernel.simplify.spelling import spell
from cuq_lsp.kernel.simplify.terms import Term
from cuq_lsp.kernel.stmt import Access, Block, If, Loop, Stmt


@dataclass
class OpenStatement:
    """A branch, loop or block whose bodies may still gain the assignments that a later merge needs."""

    head: If | Loop | Block
    bodies: tuple["Output", ...]


Output = list["Stmt | OpenStatement | Output"]


@dataclass(frozen=True)
class Guard:
    """A branch within a loop, one of whose arms jumps away."""

    old: If
    statement: OpenStatement
    stays_if: bool  # which arm goes on
    condition: Term  # under which it goes on


@dataclass
class SymbolicPath:
    values: dict[int, Term]  # by the register of the old body
    bounds: KnownBounds
    output: Output
    guards: tuple[Guard, ...] = ()  # passed, once each, since the innermost loop's trip began

    def term(self, expr: Expr) -> Term:
        return normalise(expr, self.values, self.bounds)

    def expr(self, expr: Expr) -> Expr:
        return spell(self.term(expr))

    def access(self, access: Access) -> Access:
        return replace(access, offset=self.expr(access.offset))


def finished(output: Output) -> Iterator[Stmt]:
    for item in output:
        if isinstance(item, list):
            yield from finished(item)
        elif isinstance(item, OpenStatement):
            head, (first, *others) = item.head, (tuple(finished(body)) for body in item.bodies)
            if isinstance(head, If):
                yield If(head.site, head.condition, first, others[0])
            else:
                yield Loop(head.site, first) if isinstance(head, Loop) else Block(head.label, first)
        else:
            yield item
