"""Decides a kernel's needs, and what is stated of it, at each of the crate's own launches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cuq_lsp.assume.condition_text import condition_text
from cuq_lsp.assume.declared import DECLARED
from cuq_lsp.assume.elements import EveryElement
from cuq_lsp.assume.host_facts import HostFacts
from cuq_lsp.assume.preconditions import axis_name
from cuq_lsp.assume.stated import CONTRACT
from cuq_lsp.checks.bounds.obligations import Obligations
from cuq_lsp.checks.bounds.outcome import Analysis, Requirement
from cuq_lsp.checks.bounds.versions import analysed
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op, Param
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.report.findings import Assumption


@dataclass(frozen=True)
class Condition:
    expr: Expr
    text: str
    reason: str = ""  # where it is stated or inferred; a need has none


@dataclass(frozen=True)
class Site:
    facts: HostFacts
    answers: dict[Condition, bool | None]  # None where it depends on what the source does not tell

    @property
    def broken(self) -> list[Condition]:
        return [condition for condition, answer in self.answers.items() if answer is False]

    def meets(self, expr: Expr) -> bool:
        return any(answer and condition.expr == expr for condition, answer in self.answers.items())

    def as_assumption(self) -> Assumption:
        """For one that breaks a condition, and was not seen to fault."""
        span = self.facts.launch.span
        return Assumption(joined(self.broken), f"not so at the launch on line {span.line}", span)


def analysed_for_its_launches(version: Version) -> tuple[Obligations, Analysis]:
    """What would cure a finding becomes a need instead, if every launch in the crate meets it."""
    found, analysis = analysed(version)
    subject = version.subject
    wanted = [cure for claim in analysis.open for cure in _plain(claim.cure)]
    sites = decided_sites(version, analysis.lowered, wanted) if wanted else []
    cures = [
        cure
        for cure in dict.fromkeys(wanted)
        if _is_met(cure, sites)
        and all(
            part.index < len(subject.general.param_names)
            for part in subexpressions(cure)
            if isinstance(part, Param)
        )
    ]
    if not cures:
        return found, analysis
    facts = replace(subject.preconditions, requires=[*subject.preconditions.requires, *cures])
    found, analysis = analysed(replace(version, subject=replace(subject, preconditions=facts)))
    return found, replace(analysis, needs=(*analysis.needs, *cures))


def decided_sites(version: Version, lowered: Lowered, needs: Sequence[Requirement]) -> list[Site]:
    """One for all launches that pass the same values, and none for those that the launcher refuses."""
    source = version.subject.source
    stated = list(_stated(version, lowered)) if source.launches else []
    needed = [Condition(need, condition_text(need, lowered)) for need in _plain(needs)]
    firsts = {launch.values: launch for launch in reversed(source.launches)}.values()
    sites = (
        _decided(HostFacts(lowered, source, launch, version.budget), stated, needed)
        for launch in sorted(firsts, key=lambda launch: launch.span)
    )
    return [site for site in sites if not _is_refused(site)]


def left_to_the_caller(needs: Sequence[Requirement], sites: list[Site]) -> list[Requirement]:
    return [need for need in needs if isinstance(need, EveryElement) or not _is_met(need, sites)]


def launch_assumptions(sites: list[Site]) -> Iterator[Assumption]:
    """What was declared or needed, and holds at every launch."""
    listed = (each for site in sites[:1] for each in site.answers if each.reason in ("", DECLARED))
    if met := [each for each in listed if _is_met(each.expr, sites)]:
        unless = ", if the host's arithmetic does not overflow" * any(site.facts.computes for site in sites)
        yield Assumption(joined(met), f"so at every launch in the crate{unless}", sites[0].facts.launch.span)


def broken_need(sites: list[Site]) -> str | None:
    """A proof under a need that the crate itself breaks is no comfort, even where no fault was found."""
    for site in sites:
        if needs := [each for each in site.broken if not each.reason]:
            line = site.facts.launch.span.line
            return f"the launch on line {line} breaks the need `{joined(needs)}`; no fault was found"
    return None


def joined(conditions: list[Condition]) -> str:
    texts = dict.fromkeys(each.text for each in conditions)
    return " && ".join(f"({text})" if "||" in text and len(texts) > 1 else text for text in texts)


def _stated(version: Version, lowered: Lowered) -> Iterator[Condition]:
    facts = version.subject.preconditions
    for axis, size in facts.sizes.items():
        yield Condition(
            Binary(Op.EQ, axis, Const(size.value)), f"{axis_name(axis)} == {size.value}", size.reason
        )
    for expr, shown in facts.sources:
        yield Condition(expr, condition_text(expr, lowered), shown.reason)


def _decided(facts: HostFacts, stated: list[Condition], needed: list[Condition]) -> Site:
    """The needs were worked out under what is stated, so they say nothing of a launch that breaks that."""
    answers = {each: facts.decide(each.expr) for each in stated}
    supposed = [each.expr for each, answer in answers.items() if answer is None]
    is_covered = False not in answers.values()
    return Site(
        facts, answers | {need: facts.decide(need.expr, supposed) if is_covered else None for need in needed}
    )


def _is_refused(site: Site) -> bool:
    return site.facts.launch.values.checks_contract and any(each.reason == CONTRACT for each in site.broken)


def _is_met(condition: Expr, sites: list[Site]) -> bool:
    return bool(sites) and all(site.meets(condition) for site in sites)


def _plain(needs: Sequence[Requirement]) -> list[Expr]:
    return [need for need in needs if not isinstance(need, EveryElement)]
