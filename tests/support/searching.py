"""Shorthand for tests of the search."""

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Const, Select, Var
from cuq_lsp.kernel.program import Launch
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Effort, Explored, Found
from tests.support.build import add, eq, load, loop_while, ne, store, strong, update, word

X, Y, Z = Var(1), Var(2), Var(3)
DATA, FLAGS = 0, 1
WRITE_DATA, READ_DATA = store(word(DATA, 0), 1), load(Y, word(DATA, 0))
BUMP_DATA = (READ_DATA, store(word(DATA, 0), add(Y, 1)))


def search(kernel, effort=Effort.QUICK, **options):
    return find_violation(kernel, Budget(300), effort=effort, **options)


def found(kernel, effort=Effort.QUICK, **options):
    outcome = search(kernel, effort, **options)
    assert isinstance(outcome, Found), outcome
    return outcome


def is_racy(kernel, effort=Effort.QUICK):
    """Fails if the search is inconclusive."""
    outcome = search(kernel, effort)
    assert isinstance(outcome, Found | Explored), outcome
    return isinstance(outcome, Found)


def culprits(witness):
    return [witness.events[position] for position in witness.culprits]


def launch(blocks, threads, *arguments, memory=()):
    return Launch((blocks, 1, 1), (threads, 1, 1), arguments, tuple(memory))


def flag(order, scope="gpu", index=0):
    return word(FLAGS, index, strong(order, scope))


def wait_for(access, value):
    return loop_while(ne(X, value), first=[load(X, access)])


def lock(access):
    return loop_while(ne(X, 0), first=[update(X, access, Select(eq(X, 0), Const(1), X))])
