"""Numbers registers, labels and sites in the order of the text, so that equal code gives an equal body."""

from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import Any

from cuq_lsp.kernel.expr import Expr, Var
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.stmt import Block, Body, Exit, Stmt
from cuq_lsp.kernel.walk import map_bodies, map_expressions, map_operands, site_of, target_of


def renumbered(lowered: Lowered) -> Lowered:
    """No two blocks may share a label."""
    registers: dict[int, int] = defaultdict(count(1).__next__)
    labels: dict[int, int] = defaultdict(count(1).__next__)
    old_sites: dict[int, int] = {}

    def expression(expr: Expr) -> Expr:
        return Var(registers[expr.index]) if isinstance(expr, Var) else map_operands(expr, expression)

    def statement(stmt: Stmt) -> Stmt:
        changes: dict[str, Any] = {}
        if (target := target_of(stmt)) is not None:
            changes["target"] = registers[target]
        if (site := site_of(stmt)) is not None:
            changes["site"] = len(old_sites) + 1
            old_sites[changes["site"]] = site
        if isinstance(stmt, Block | Exit):
            changes["label"] = labels[stmt.label]
        return map_bodies(replace(map_expressions(stmt, expression), **changes), sequence)

    def sequence(stmts: Body) -> Body:
        return tuple(map(statement, stmts))

    kernel = replace(lowered.kernel, body=sequence(lowered.kernel.body))
    origins = {new: lowered.origins[old] for new, old in old_sites.items() if old in lowered.origins}
    return replace(lowered, kernel=kernel, origins=origins)
