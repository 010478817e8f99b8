"""Says why a kernel in which no race was found has no proof either, and what would give it one."""

from dataclasses import replace

from cuq_lsp.assume.implicit import quotation
from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import OutOfTime
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.common.validation.validator import FixValidator
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.checks.common.wording import site_span
from cuq_lsp.checks.races.contract import ContractSearch
from cuq_lsp.checks.races.decide import Safe
from cuq_lsp.checks.races.finder import Exclusions, ViolationFinder
from cuq_lsp.kernel.stmt import Load, MemoryStmt, Store
from cuq_lsp.kernel.walk import by_site
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.report.findings import Code, Diagnostic, Related, Severity


def why_unproved(context: CheckContext, failure: NoProof) -> str:
    """A contract that would give a proof is also offered as a fix."""
    finder, builder = ViolationFinder.of(context.version), context.builder
    sides = _sides(finder.subject, failure)
    reason = f"for {_pair(finder.subject, sides)}, {failure.reason}" if sides else failure.reason
    try:
        search = ContractSearch(finder)
        contract = search.proving(failure)
        builder.is_repeatable &= not search.ran_out
        fix = contract and FixValidator(context).first_valid([contract.fix], _is_safe)
    except OutOfTime:
        builder.is_repeatable = False
        return reason
    if not (contract and fix):
        return reason
    comments = " and ".join(f"`// cuq: {each}`" for each in contract.comments)
    message = f"Not proved: that takes {comments}."
    advice = Diagnostic(Code.NOT_CHECKED, Severity.INFORMATION, message, finder.subject.source.name_span)
    builder.add(replace(advice, related=tuple(sides), fixes=(fix,)))
    return f"{reason}; {comments} would give one"


def _is_safe(version: Version) -> bool:
    return isinstance(ViolationFinder.of(version).next(Exclusions()), Safe)


def _sides(subject: Subject, failure: NoProof) -> list[Related]:
    lowered, sides = subject.lowered, []
    for site, stmt in ((site, by_site(lowered.kernel.body)[site]) for site in failure.accesses):
        span = site_span(subject.compiled, lowered, site)
        if span and isinstance(stmt, MemoryStmt):
            act = "read" if isinstance(stmt, Load) else "write" if isinstance(stmt, Store) else "update"
            sides.append(Related(span, f"the {act} of `{lowered.buffer_origins[stmt.access.buffer].name}`"))
    return list(dict.fromkeys(sides))


def _with_receiver(subject: Subject, span: Span) -> Span:
    """The span of a method's call starts at its name, and `read()` alone says little."""
    node = SyntaxNode.at(subject.compiled.index.syntax(span.file), span)
    return node.span if node.kind == "call_expression" else span


def _pair(subject: Subject, sides: list[Related]) -> str:
    """By their code and not their lines, since a report outlives an edit that moves it."""
    named = [f"{side.message} in {quotation(subject, _with_receiver(subject, side.span))}" for side in sides]
    return " and ".join(named) if len(named) > 1 else f"{named[0]} by two threads"
