"""Small slips in a kernel: a barrier deleted, an index shifted, a guard dropped."""

from dataclasses import replace

from cuq_lsp.kernel.stmt import If, Load, Meet, Store, Update
from cuq_lsp.kernel.walk import rewrite, statements
from tests.support.build import add, div, mul


def mutants(kernel):
    for target in statements(kernel.body):
        for change in _changes(target):
            yield replace(kernel, body=rewrite(kernel.body, _instead_of(target, change)))


def _instead_of(target, change):
    return lambda stmt: change if type(stmt) is type(target) and stmt.site == target.site else (stmt,)


def _changes(stmt):
    if isinstance(stmt, Meet) and stmt.target is None:
        yield ()
    if isinstance(stmt, If) and not stmt.otherwise:
        yield stmt.then
    if isinstance(stmt, Load | Store | Update):
        offset, width = stmt.access.offset, stmt.access.width
        for moved in (add(offset, width), mul(div(offset, 2 * width), width)):
            yield (replace(stmt, access=replace(stmt.access, offset=moved)),)
