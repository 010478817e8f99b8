"""Enumerates a kernel's counterexamples, identified by the source locations of their two events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from cuq_lsp.assume.subject import Scenario, Subject
from cuq_lsp.base.budget import KernelBudget
from cuq_lsp.base.spans import Span
from cuq_lsp.base.words import counted
from cuq_lsp.checks.common.validation.version import Place, Version, places_by_site
from cuq_lsp.checks.races.decide import Bounded, Decider, Question, Safe
from cuq_lsp.checks.races.static_causes import remaining_doubt, static_causes, unmodelled_rule
from cuq_lsp.kernel.origin import PARTNER
from cuq_lsp.kernel.stmt import Load, Operate, Update
from cuq_lsp.kernel.walk import by_site, unsupported
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.search.example import example_launch
from cuq_lsp.search.find import Located
from cuq_lsp.search.outcome import Found, Hint, Ignore, Inconclusive
from cuq_lsp.search.witness import Violation


@dataclass(frozen=True)
class LocatedFault:
    """Where a violation is, which is all that a comparison of two versions needs."""

    scenario: Scenario
    places: frozenset[Place]  # of its two events
    hint: Hint


@dataclass(frozen=True)
class Counterexample(LocatedFault):
    found: Found
    anchors: frozenset[Place]  # other violations that involve one of these share its cause

    @property
    def buffer(self) -> str | None:
        """The name of the one that is raced on."""
        return next(iter(self.places))[1] or None


@dataclass(frozen=True)
class Exclusions:
    """Violations to look past."""

    places: frozenset[Place] = frozenset()
    pairs: frozenset[frozenset[Place]] = frozenset()

    def with_same_cause(self, counterexamples: list[Counterexample]) -> "Exclusions":
        return replace(self, places=self.places.union(*(each.anchors for each in counterexamples)))

    def with_pair(self, fault: LocatedFault) -> "Exclusions":
        return replace(self, pairs=self.pairs | {fault.places})


@dataclass(frozen=True)
class ViolationFinder:
    subject: Subject
    decider: Decider
    budget: KernelBudget
    # For a span of this subject's text, its line in the text that places refer to.
    line_before: Callable[[Span], int] = lambda span: span.line

    @staticmethod
    def of(version: Version) -> "ViolationFinder":
        return ViolationFinder(version.subject, Decider(version.cache), version.budget, version.line_before)

    def next(self, skip: Exclusions) -> Counterexample | Safe | Bounded | Inconclusive:
        answer = self.locate(skip)
        if not isinstance(answer, LocatedFault):
            return answer
        found = self.decider.decide(self._question(answer.scenario, skip), self.budget)
        return self._counterexample(answer.scenario, found) if isinstance(found, Found) else found

    def locate(
        self, skip: Exclusions, like: LocatedFault | None = None
    ) -> LocatedFault | Safe | Bounded | Inconclusive:
        """Given a violation of another version, it tries that launch first, and may do without a proof."""
        decision: Safe | Bounded | Inconclusive | None = None
        for scenario in self.subject.scenarios:
            asked = self._question(scenario, skip), self.budget
            answer = self.decider.screen(*asked, like.hint) if like else self.decider.settle(*asked)
            if isinstance(answer, Located):
                return self._located_fault(scenario, answer)
            if not isinstance(decision, Inconclusive):
                decision = answer
        if self.subject.is_one_thread:
            return self._alone()
        assert decision is not None
        return decision

    def quick_search(self, skip: Exclusions, like: LocatedFault | None = None) -> Counterexample | None:
        """A quick search, which may also try the launch of another violation."""
        if (fault := self.quick_locate(skip, like)) is None:
            return None
        question = self._question(fault.scenario, skip)
        found = self.decider.quick_search(question, self.budget, (like.hint,) if like else ())
        return self._counterexample(fault.scenario, found) if isinstance(found, Found) else None

    def quick_locate(self, skip: Exclusions, like: LocatedFault | None = None) -> LocatedFault | None:
        hints = (like.hint,) if like else ()
        for scenario in self.subject.scenarios:
            answer = self.decider.locate(self._question(scenario, skip), self.budget, hints)
            if isinstance(answer, Located):
                return self._located_fault(scenario, answer)
        return None

    def has(self, fault: LocatedFault) -> bool:
        """Whether this subject has a violation at the places of one seen in another version of it."""
        places = {place for scenario in self.subject.scenarios for place in self._places(scenario).values()}
        others = frozenset(places - fault.places)
        selves = frozenset(frozenset([place]) for place in fault.places) - {fault.places}
        if not fault.places <= places:
            return False
        return self.quick_locate(Exclusions(others, selves), fault) is not None

    def sites_at(self, fault: LocatedFault) -> set[int]:
        """Those of its two events, and of their copies in unrolled loops."""
        return {site for site, place in self._places(fault.scenario).items() if place in fault.places}

    @cached_property
    def static_causes(self) -> list[Cause]:
        subject = self.subject
        return static_causes(subject.compiled, subject.source, subject.lowered, self.budget)

    def remaining_doubt(self) -> str | None:
        """Why a proof of the kernel may not hold of its compiled code."""
        subject = self.subject
        context = KernelContext(subject.compiled, subject.source, subject.lowered)
        return unmodelled_rule(subject) or remaining_doubt(
            context, lambda kernel: self.decider.proves(kernel, self.budget), self.budget
        )

    def _alone(self) -> Bounded | Inconclusive:
        kernel = self.subject.lowered.kernel
        if gaps := unsupported(kernel.body):
            return Inconclusive("", gaps[0].site)
        if count := len(self.subject.scenarios):
            return Bounded(f"no race with {counted(count, 'made-up partner')}, assuming a correct partner")
        launch = example_launch(kernel, self.budget)
        if isinstance(launch, Inconclusive) and not _may_wait(self.subject):
            return launch
        return Bounded("no atomic load or store guards plain data, assuming a correct partner")

    def _question(self, scenario: Scenario, skip: Exclusions) -> Question:
        places = self._places(scenario) if skip != Exclusions() else {}
        sites = frozenset(site for site, place in places.items() if place in skip.places)
        paired = [site for site, place in places.items() if any(place in pair for pair in skip.pairs)]
        pairs = frozenset(
            (a, b) for a in paired for b in paired if frozenset([places[a], places[b]]) in skip.pairs
        )
        return Question(scenario.lowered.kernel, Ignore(sites, pairs), scenario.counts)

    def _counterexample(self, scenario: Scenario, found: Found) -> Counterexample:
        places, statements = self._places(scenario), by_site(scenario.lowered.kernel.body)
        sites = [found.witness.events[position].site for position in found.witness.culprits]
        partners = [site for site in sites if places[site][0] == PARTNER]
        anchors = partners or [site for site in sites if not isinstance(statements[site], Load)]
        if found.witness.violation is Violation.MISUSE:  # the gates' phases are then out of step
            anchors = [site for site, stmt in statements.items() if isinstance(stmt, Operate)]

        def at(chosen: Iterable[int]) -> frozenset[Place]:
            return frozenset(places[site] for site in chosen)

        hint = Hint(
            found.witness.launch, tuple(found.witness.events[each].thread for each in found.witness.culprits)
        )
        return Counterexample(scenario, at(sites), hint, found, at(anchors))

    def _located_fault(self, scenario: Scenario, located: Located) -> LocatedFault:
        places, hit = self._places(scenario), located.hit
        hint = Hint(hit.trial.launch, hit.threads, patterns=hit.trial.patterns)
        return LocatedFault(scenario, frozenset(places[site] for site in hit.sites), hint)

    def _places(self, scenario: Scenario) -> dict[int, Place]:
        return places_by_site(self.subject.compiled, scenario.lowered, self.line_before)


def _may_wait(subject: Subject) -> bool:
    """A function that reads an atomic may never finish alone, and still be right with a partner."""
    reads = (
        stmt for stmt in by_site(subject.lowered.kernel.body).values() if isinstance(stmt, Load | Update)
    )
    return any(stmt.access.strong for stmt in reads)
