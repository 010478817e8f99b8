"""Narrows a kernel to the arguments that the crate's own launches pass, where all of them are constants."""

from dataclasses import replace
from functools import partial, reduce

from cuq_lsp.assume.host_facts import HostFacts
from cuq_lsp.assume.stated import LAUNCHES
from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.walk import expressions, statements, subexpressions
from cuq_lsp.report.findings import Assumption


def with_launch_arguments(context: CheckContext) -> CheckContext | None:
    """For a check that fails on other arguments. Lists what it assumes. None if nothing is left to add."""
    subject, lowered = context.subject, context.subject.lowered
    exprs = (expr for stmt in statements(lowered.kernel.body) for expr in expressions(stmt))
    read = {part.index for expr in exprs for part in subexpressions(expr) if isinstance(part, Param)}
    conditions: list[Expr] = []
    for index, values in _passed(context.version).items():
        options: list[Expr] = [Binary(Op.EQ, Param(index), Const(value)) for value in values]
        condition = reduce(partial(Binary, Op.EITHER), options) if options and index in read else None
        if condition and condition not in subject.preconditions.requires:
            conditions.append(condition)
            text = f"{lowered.param_names[index]} is {' or '.join(map(str, values))}"
            context.builder.assumptions.append(Assumption(text, LAUNCHES, subject.source.launches[0].span))
    if not conditions:
        return None
    preconditions = replace(subject.preconditions, requires=[*subject.preconditions.requires, *conditions])
    lowered = simplify(preconditions.imposed_on(lowered), context.budget)
    return replace(context, subject=replace(subject, preconditions=preconditions, lowered=lowered))


def unread_arguments(version: Version) -> tuple[int, ...]:
    """Those that some launch in the crate passes, and that are no constant there."""
    return tuple(index for index, values in _passed(version).items() if not values)


def _passed(version: Version) -> dict[int, list[int]]:
    """The values of each argument; none if one of them is not a constant."""
    source, lowered = version.subject.source, version.subject.lowered
    sites = [HostFacts(lowered, source, launch, version.budget) for launch in source.launches]
    passed = {}
    for index in range(len(lowered.kernel.params)) if sites else ():
        given = {site.given.get(Param(index)) for site in sites}
        values = sorted(each.value for each in given if isinstance(each, Const))
        passed[index] = values if len(values) == len(given) else []
    return passed
