"""Gives an outcome, for witnesses only, to each `try_wait` that `retries.py` could not make a plain wait.

A proof still covers both outcomes.
"""

from collections.abc import Iterator, Sequence, Set
from itertools import takewhile

from cuq_lsp.kernel.expr import ZERO, Binary, Const, Op, Var
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.retries import Retry
from cuq_lsp.kernel.stmt import (
    Assign,
    Await,
    Body,
    Choice,
    Close,
    ClusterWait,
    Havoc,
    If,
    Loop,
    Meet,
    Open,
    Operate,
    Stmt,
)
from cuq_lsp.kernel.walk import assigned, enclosing, expressions, rewrite, statements, variables

_NO_PARITY = Const(2)  # a wait for it passes at once


def with_chosen_attempts(body: Body, attempts: Set[int], launch: KnownBounds) -> Body:
    """One fails if that only puts off a wait, and succeeds if failing only leads to another try or a trap."""
    ordered = list(statements(body)) if attempts else []
    changes: dict[int, Body] = {}  # by the `id` of a statement
    for at, attempt in enumerate(ordered):
        if type(attempt) is not Havoc or attempt.site not in attempts:
            continue
        choice = Choice(attempt.site, attempt.target, attempt.bits)
        loops = [each for each in enclosing(body, attempt.site) if isinstance(each, Loop)]
        if _only_chooses_waits(ordered, attempt):
            changes[id(attempt)] = choice, Assign(attempt.target, Binary(Op.EQ, Var(attempt.target), ZERO))
            changes[id(attempt)] += tuple(_failed_look(ordered, at + 1))
        elif loops and Retry(loops[-1], attempt, launch, ignores_traps=True).only_counts_failures():
            changes[id(attempt)] = (choice,)

    def changed(stmt: Stmt) -> Body:
        return changes.get(id(stmt), (stmt,))

    return rewrite(body, changed) if changes else body


def _only_chooses_waits(ordered: Sequence[Stmt], attempt: Havoc) -> bool:
    outcome, known = {attempt.target}, set[int]()
    while outcome != known:
        known = set(outcome)
        readers = tuple(each for each in ordered if any(variables(e) & known for e in expressions(each)))
        outcome |= assigned(readers)
    return all(isinstance(each, Assign | If) or _is_wait(each) for each in statements(readers))


def _is_wait(stmt: Stmt) -> bool:
    return isinstance(stmt, Operate) and isinstance(stmt.operation, Await)


def _failed_look(ordered: Sequence[Stmt], at: int) -> Iterator[Stmt]:
    """A failure too needs a valid mbarrier. That rules out a proof, so it is shown only beside the ends of
    the mbarrier's life.
    """
    match ordered[at : at + 1]:
        case [If(_, _, [Operate(_, Await(int(buffer)), (distance, offset, _, _)) as wait], [])]:
            sides = ordered[at + 2 :], ordered[at::-1]
            near = (each for side in sides for each in takewhile(lambda each: not _synchronises(each), side))
            if any(isinstance(e, Operate) and e.operation in (Open(buffer), Close(buffer)) for e in near):
                yield Operate(wait.site, Await(buffer, None, True), (distance, offset, _NO_PARITY, ZERO))


def _synchronises(stmt: Stmt) -> bool:
    return (
        isinstance(stmt, Meet)
        or _is_wait(stmt)
        or (isinstance(stmt, Operate) and stmt.operation == ClusterWait())
    )
