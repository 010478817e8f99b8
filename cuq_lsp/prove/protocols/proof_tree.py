"""Proofs under construction. Mirrors `coq/Protocol/Script.v`.

A tactic takes a `Branch` and either closes it, with all that it forks into, or raises `Stuck`. Trying
another tactic on the same branch simply overwrites the first attempt.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from cuq_lsp.coq.data import Node, nat, node
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry
from cuq_lsp.prove.arith.decide import Arithmetic
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.formulas import negation
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.refutation import by_arithmetic, keeping
from cuq_lsp.prove.protocols.history import History
from cuq_lsp.prove.protocols.logic import Event, Quantity, both
from cuq_lsp.prove.protocols.predicates import Predicates
from cuq_lsp.prove.protocols.roles import Roles
from cuq_lsp.prove.protocols.rules import RuleInstance, Rules

_MOST_FAILURES = 90  # for one pair of accesses
_STEPS_OF_A_FAILURE = 100_000  # a longer one counts as several

_Result = TypeVar("_Result")


class Stuck(Exception):
    """`depth` counts the events reached: the attempt that got furthest has the most telling reason."""

    def __init__(self, reason: str = "", depth: int = 0) -> None:
        self.reason, self.depth = reason, depth if reason else -1


class TooManyFailures(Exception):
    """Too many goals have failed for the search to go on."""


@dataclass(eq=False)
class ProofTree:
    move: "Move | None" = None
    children: "Sequence[ProofTree]" = ()

    def moves(self) -> "Iterator[Move]":
        pending = [self]
        while pending:
            tree = pending.pop()
            assert tree.move is not None, "a branch was left open"
            yield tree.move
            pending += reversed(tree.children)


@dataclass(frozen=True, eq=False)
class Claim:
    """No events fit all these statements."""

    impossible: tuple[Term, ...]
    measure: Term
    proof: ProofTree = field(default_factory=ProofTree)


@dataclass(frozen=True)
class Citation:
    claim: Claim
    events: tuple[Event, ...]


@dataclass(frozen=True)
class NoWrap:
    """A use of the hypothesis that the counter at this site does not wrap."""

    site: int
    command: Node


@dataclass(frozen=True)
class Close:
    refutation: Node


Move = Node | Citation | NoWrap | Close


class ProtocolContext:
    """What all the branches of all the claims about one kernel share."""

    def __init__(self, context: ProofContext, history: History | None = None) -> None:
        self.history = history or History(context)
        self.roles = Roles(context.kernel, self.history)
        self.say = Predicates(context.kernel, context.formulas)
        x = context.pairs.axes(Geometry.THREAD_IDX)[0]
        self.rank = x if self.say.within(0, x) is self.say.of(Quantity.RANK, 0) else context.pairs.rank
        self.rules = Rules(self.say, context.pairs.one_thread)
        self._arithmetic = Arithmetic(context.budget)
        self._cores: list[tuple[frozenset[Term], tuple[Term, ...], Node]] = []
        self._failed: set[tuple[Term, ...]] = set()
        self._failures_left = _MOST_FAILURES
        self._lemmas: dict[Hashable, Claim | Stuck] = {}

    def begin_pair(self) -> None:
        self._failures_left = _MOST_FAILURES

    def open(self, claim: Claim) -> "Branch":
        size = 1 + max(
            event for each in (claim.measure, *claim.impossible) for event in self.say.events_in(each)
        )
        branch = Branch(self, claim, claim.proof, size, claim.impossible, {}).add(self.rules.launching(0))
        return branch.add(*map(self.rules.running, range(size)))

    def lemma(
        self, impossible: Iterable[Term], tactic: "Callable[[Branch], None]", measure: Term | None = None
    ) -> Claim:
        """Proves a claim the first time that it is wanted."""
        claim = Claim(tuple(impossible), self.say.number(0) if measure is None else measure)

        def prove() -> Claim:
            tactic(self.open(claim))
            return claim

        return self.once(claim.impossible, prove)

    def once(self, key: Hashable, prove: Callable[[], Claim], if_circular: str = "") -> Claim:
        """Remembers the claim, or why there is none."""
        if key not in self._lemmas:
            self._lemmas[key] = Stuck(if_circular)  # for as long as it is being proved
            try:
                self._lemmas[key] = prove()
            except Stuck as stuck:
                self._lemmas[key] = stuck
        outcome = self._lemmas[key]
        if isinstance(outcome, Stuck):
            raise outcome
        return outcome

    def refute(
        self, hypotheses: Sequence[Term], *attempts: Sequence[Term], widens: bool = False
    ) -> Close | None:
        """Tries each of these selections of the hypotheses, unless a refutation found before will do."""
        present = frozenset(hypotheses)
        for needed, in_order, evidence in self._cores:
            if needed <= present and (chosen := _choose(in_order, hypotheses)):
                return Close(keeping(chosen, by_arithmetic(evidence)))
        for attempt in map(tuple, attempts):
            if attempt in self._failed:
                continue
            steps = self._arithmetic.steps
            if core := self._arithmetic.core(self.say.formulas.expressions(attempt), widens):
                in_order = tuple(attempt[at] for at in core.positions)
                self._cores.append((frozenset(in_order), in_order, core.evidence))
                return Close(keeping(_choose(in_order, hypotheses), by_arithmetic(core.evidence)))
            self._failed.add(attempt)
            self._failures_left -= 1 + (self._arithmetic.steps - steps) // _STEPS_OF_A_FAILURE
            if self._failures_left < 0:
                raise TooManyFailures
        return None


@dataclass(frozen=True, eq=False)
class Branch:
    context: ProtocolContext
    claim: Claim
    tree: ProofTree
    size: int  # positions from here on are free
    supposed: tuple[Term, ...]  # the newest first
    steps: Mapping[Event, Description]
    forgotten: frozenset[Event] = frozenset()  # what mentions these is left out of goals

    def statement(self, event: Event) -> s.Stmt | None:
        return self.steps[event].statement

    def fork(self, step: RuleInstance) -> "list[Branch]":
        return self._move(step.command, step.alternatives)

    def add(self, *steps: RuleInstance) -> "Branch":
        branch = self
        for step in steps:
            [branch] = branch.fork(step)
        return branch

    def knowing(self, event: Event, step: Description) -> "Branch":
        return replace(self, steps={**self.steps, event: step})

    def showing(self, fact: Term, *among: Event) -> "Branch":
        """Goes on with the fact if it follows from what is known of these events, and else without."""
        shown, denied = self.fork(self.context.rules.cases(fact))
        return shown if denied.closes(*among, only=True) else self

    def deducing(self, fact: Term, *premises: Term) -> "Branch":
        """As `showing`, from a few facts alone. Arithmetic on bits gets lost among more."""
        shown, denied = self.fork(self.context.rules.cases(fact))
        wanted = {negation(fact), *premises}
        attempt = [each for each in denied.supposed if each in wanted]
        denied.tree.move = self.context.refute(denied.supposed, attempt, widens=True)
        return shown if denied.tree.move else self

    def forgetting(self, events: Iterable[Event]) -> "Branch":
        """Keeps later goals small, once what matters of these events has been shown."""
        return replace(self, forgotten=self.forgotten.union(events))

    def cite(self, claim: Claim, *events: Event) -> "Branch":
        [branch] = self._move(Citation(claim, events), [[negation(self._instance(claim, events))]])
        return branch

    def descend(self, *events: Event) -> "Branch":
        """The induction hypothesis: the claim holds of these events if their measure is smaller."""
        say, measure = self.context.say, self.claim.measure
        smaller = say.relocate(measure, events.__getitem__)
        hypothesis = negation(
            both(say.number(0) <= smaller, smaller < measure, self._instance(self.claim, events))
        )
        [branch] = self._move(node("Script.Descend", tuple(map(nat, events))), [[hypothesis]])
        return branch

    def assuming_no_wrap(self, site: int, step: RuleInstance) -> "Branch":
        [branch] = self._move(NoWrap(site, step.command), step.alternatives)
        return branch

    def closes(self, *among: Event, only: bool = False) -> bool:
        """Looks first, or only, at what is known of the events `among`."""
        events_in, wanted = self.context.say.events_in, frozenset(among)
        known = [each for each in self.supposed if self.forgotten.isdisjoint(events_in(each))]
        attempts = [[each for each in known if events_in(each) <= wanted]] if among else []
        self.tree.move = self.context.refute(self.supposed, *attempts, *([] if only else [known]))
        self.tree.children = ()
        return self.tree.move is not None

    def close(self, *among: Event, reason: str = "") -> None:
        if not self.closes(*among):
            raise Stuck(reason, self.size)

    def _instance(self, claim: Claim, events: Sequence[Event]) -> Term:
        return self.context.say.relocate(self.context.say.all_of(claim.impossible), events.__getitem__)

    def _move(self, move: Move, alternatives: Sequence[Sequence[Term]]) -> "list[Branch]":
        events_in, branches = self.context.say.events_in, []
        for more in alternatives:
            size = max([self.size, *(event + 1 for each in more for event in events_in(each))])
            branches.append(replace(self, tree=ProofTree(), size=size, supposed=(*more, *self.supposed)))
        self.tree.move, self.tree.children = move, [branch.tree for branch in branches]
        return branches


def first_that_works(tactics: Iterable[Callable[[], _Result]], otherwise: Stuck | None = None) -> _Result:
    furthest = otherwise or Stuck()
    for tactic in tactics:
        try:
            return tactic()
        except Stuck as stuck:
            furthest = max(furthest, stuck, key=lambda each: each.depth)
    raise furthest


def _choose(wanted: Sequence[Term], hypotheses: Sequence[Term]) -> int:
    """A bit for each of the wanted hypotheses, or 0 if they do not occur in this order."""
    bits, found = 0, 0
    for position, hypothesis in enumerate(hypotheses):
        if found < len(wanted) and hypothesis is wanted[found]:
            bits, found = bits | 1 << position, found + 1
    return bits if found == len(wanted) else 0
