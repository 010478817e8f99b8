"""Finds the comments under which a kernel is proved, from its indices and the models of failed proofs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from cuq_lsp.assume.preconditions import extent_text, noun
from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.checks.common.comment_fixes import state, stating
from cuq_lsp.checks.races.clauses import Clause, element_clauses, stride_clauses
from cuq_lsp.checks.races.finder import ViolationFinder
from cuq_lsp.kernel.expr import BLOCK, GRID, Binary, Const, Op, Param, Special
from cuq_lsp.kernel.program import MAX_BLOCK_THREADS, Launch
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.report.findings import Fix
from cuq_lsp.search.launches.requirements import Requirements

_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Contract:
    subject: Subject
    clauses: tuple[Clause, ...]
    is_proved: bool = False  # the kernel is, under it

    @property
    def is_about_elements(self) -> bool:
        return any(each.condition is None for each in self.clauses)

    @cached_property
    def launch(self) -> dict[Special, int]:
        """The whole block or grid, if it is fixed once each size takes the most that a clause allows."""
        most: dict[Special, int] = {}
        for axis, size in filter(None, map(_limit, self.clauses)):
            most[axis] = min(size, most.get(axis, size))
        sizes = most | {axis: size.value for axis, size in self.subject.preconditions.sizes.items()}
        settled = (axes for axes in (BLOCK, GRID) if most.keys() & axes and sizes.keys() >= set(axes))
        return {axis: sizes[axis] for axes in settled for axis in axes}

    @property
    def comments(self) -> list[str]:
        return stating(*self._statement())

    @property
    def fix(self) -> Fix:
        return state(self.subject, *self._statement())

    def needed_by(self, launch: Launch) -> str:
        """The sentence that says what a violation in this launch needs."""
        broken = [each for each in self.clauses if each.is_broken_by(launch)]
        clause = (broken or [each for each in self.clauses if each.condition is None] or self.clauses)[0]
        return f"This needs {clause.breach}{', and no launch is declared' if _limit(clause) else ''}."

    def _statement(self) -> tuple[str, list[str]]:
        shapes = (axes for axes in (BLOCK, GRID) if axes[0] in self.launch)
        launch = ", ".join(f"{noun(axes[0])} = {extent_text(map(self.launch.get, axes))}" for axes in shapes)
        declared = [each for each in self.clauses if (limit := _limit(each)) and limit[0] in self.launch]
        return launch, [each.text for each in self.clauses if each not in declared]


def separating(
    subject: Subject, sites: Collection[int], launch: Launch, strides: Sequence[Clause], budget: Budget
) -> Contract | None:
    """The clauses on arguments, if the launch breaks one and they keep the accesses at these sites apart.

    This asks nothing of the rest of the kernel, whose proof may fail or take long.
    """
    conditions = {
        each: each.condition
        for each in strides
        if each.condition and not each.is_doubtful
        if any(isinstance(part, Param) for part in subexpressions(each.condition))
    }
    kernel = subject.lowered.kernel
    kernel = replace(kernel, requires=(*kernel.requires, *conditions.values()))
    if not any(each.is_broken_by(launch) for each in conditions) or not Requirements(kernel).fit(launch):
        return None
    from cuq_lsp.prove.phases.prover import are_apart  # as late as in `load_prover`

    return Contract(subject, tuple(conditions)) if are_apart(kernel, sites, budget) else None


class ContractSearch:
    def __init__(self, finder: ViolationFinder, share: float = 1) -> None:
        """Its proofs get this share of the time that is left, and then count as failed."""
        self._subject, self._decider, self._budget = finder.subject, finder.decider, finder.budget
        self._for_proofs = Budget(finder.budget.remaining() * share, finder.budget.cancelled)
        self.ran_out = False

    def against(self, sites: Collection[int], launch: Launch, strides: Sequence[Clause]) -> Contract | None:
        """One that is meant to rule out a race in this launch between these sites, with these clauses."""
        lowered = self._subject.lowered
        on_elements = (each for each in chain(strides, element_clauses(lowered, sites)) if not each.condition)
        first = [each for each in strides if each.is_broken_by(launch)] or list(islice(on_elements, 1))
        if not first:
            return None
        contract, failure = self._completed(first)
        if failure is None:
            return contract
        # A search seldom comes on the contents that would still race, so its silence is no evidence.
        may_still_race = contract.is_about_elements and failure.hints and failure.accesses
        return None if may_still_race or any(each.is_doubtful for each in contract.clauses) else contract

    def proving(self, failure: NoProof) -> Contract | None:
        first, _ = self._next(self._subject, failure, ())
        contract = self._completed(first)[0] if first else None
        return contract if contract and contract.is_proved else None

    def _completed(self, clauses: list[Clause]) -> tuple[Contract, NoProof | None]:
        """With the last failure. A clause that no model called for is kept only if the proof needs it."""
        doubtful: list[Clause] = []
        for _ in range(_MOST_ROUNDS):
            subject, failure = self._attempt(clauses)
            if failure is None:
                doubtful += (each for each in clauses if not each.condition)
                return self._least(clauses, doubtful), None
            more, are_called_for = self._next(subject, failure, clauses)
            if not more:
                break
            doubtful += [] if are_called_for else more
            clauses = [*clauses, *more]
        return Contract(self._subject, tuple(each for each in clauses if each not in doubtful)), failure

    def _least(self, clauses: list[Clause], doubtful: list[Clause]) -> Contract:
        for clause in dict.fromkeys(doubtful):
            if (rest := [each for each in clauses if each != clause]) and self._attempt(rest)[1] is None:
                clauses = rest
        return Contract(self._subject, tuple(clauses), is_proved=True)

    def _attempt(self, clauses: Sequence[Clause]) -> tuple[Subject, NoProof | None]:
        subject = self._subject
        try:
            subject = subject.with_comments(Contract(subject, tuple(clauses)).comments, self._for_proofs)
            proof = self._decider.proof(subject.lowered.kernel, self._for_proofs)
        except OutOfTime as error:
            self._budget.check_time()
            self.ran_out, proof = True, NoProof(str(error))
        return subject, proof if isinstance(proof, NoProof) else None

    def _next(self, subject: Subject, failure: NoProof, known: Sequence[Clause]) -> tuple[list[Clause], bool]:
        """The clauses that the failure's model breaks, and True; or else all that are left to try."""
        if not failure.accesses:
            return [], False
        strides = [
            each
            for each in stride_clauses(subject.lowered, failure.accesses, self._budget)
            if each not in known
        ]
        if broken := [
            each for each in strides if any(each.is_broken_by(hint.launch) for hint in failure.hints)
        ]:
            return broken, True
        elements = [each for each in element_clauses(subject.lowered, failure.accesses) if each not in known]
        untested = [each for each in strides if not (each.condition and failure.hints)]
        return list(dict.fromkeys(elements + untested)), False


def _limit(clause: Clause) -> tuple[Special, int] | None:
    match clause.condition:
        case Binary(Op.LE, Special() as axis, Const(most)) if axis in GRID or most <= MAX_BLOCK_THREADS:
            return axis, most
    return None
