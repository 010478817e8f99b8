"""Proves that each read and shuffle gets a supplied value, or else that the others are discarded."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from cuq_lsp.base.budget import Budget
from cuq_lsp.coq.data import Node, node, pair
from cuq_lsp.coq.terms import site
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.expr import ZERO, Binary, Expr, Op
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.walk import loop_exits, statements
from cuq_lsp.prove.arith.decide import Undecided
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.init.discards import Claims, ShadowProof
from cuq_lsp.prove.init.goals import OneThread, Supply, supply_goals
from cuq_lsp.prove.init.outcome import InitProof, Unsupplied, is_read, is_shuffle, origins
from cuq_lsp.prove.init.planning import SupplyOutline, SupplyPlanner
from cuq_lsp.prove.init.slicing import about_one_write
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.prove.phases.certificate import loop_hints, plan_data, positives, terms_data, view_data
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.failure import explain
from cuq_lsp.prove.phases.obligations import Goal, Purpose
from cuq_lsp.prove.phases.views import WATCHED

_MOST_GOALS = 3000
_MOST_HINTS = 4


@dataclass
class _Attempt:
    refutations: list[Node] = field(default_factory=list)
    unsupplied: dict[int, NoProof] = field(default_factory=dict)  # by the site of a read or shuffle
    fault: NoProof | None = None  # of any other goal
    unchecked: SolverOnly | None = None

    @property
    def failure(self) -> Unsupplied | None:
        failures = [*self.unsupplied.values(), *filter(None, [self.fault])]
        hints = tuple(hint for each in failures for hint in each.hints)
        sites = None if self.fault else frozenset(self.unsupplied)
        return (
            Unsupplied(failures[0].reason, failures[0].site, hints[:_MOST_HINTS], sites) if failures else None
        )


def prove_init(kernel: Kernel, budget: Budget, may_discard: bool) -> InitProof | SolverOnly | Unsupplied:
    if len(kernel.params) > WATCHED.index:
        return Unsupplied("the kernel has too many arguments")
    if origins(kernel) and (site := _loop_ending_on_a_vote(kernel)) is not None:
        return Unsupplied("could not show that all threads leave this loop together", site)
    context = ProofContext(kernel, budget, dict(_watched(kernel)))
    try:
        if not origins(kernel):
            return _proof(context, SupplyOutline.empty(context))
        return _Prover(context).prove(may_discard)
    except RecursionError:
        return Unsupplied("the kernel is nested too deeply")


class _Prover:
    def __init__(self, context: ProofContext) -> None:
        self._context, self._planner = context, SupplyPlanner(context)

    def prove(self, may_discard: bool) -> InitProof | SolverOnly | Unsupplied:
        """Where every outline fails, the one that gets to the latest site is taken further."""
        failed: list[tuple[int, int, SupplyOutline]] = []
        for outline in self._planner.outlines():
            attempt = self._refute(self._goals(outline, {}), persist=False)
            if attempt.failure is None:
                return attempt.unchecked or _proof(self._context, outline, attempt.refutations)
            failed.append((-1 if attempt.fault else max(attempt.unsupplied), -len(failed), outline))
        outline = max(failed)[2]
        attempt = self._refute(self._goals(outline, {}))
        assert attempt.failure is not None
        proof = self._discarding(outline, attempt.unsupplied) if may_discard and not attempt.fault else None
        return proof or attempt.failure

    def _discarding(self, outline: SupplyOutline, failed: Collection[int]) -> InitProof | SolverOnly | None:
        guesses, hopeless = Claims(self._context, self._planner), set[int]()
        while True:
            shadow = guesses.guess(failed, hopeless)
            discarded = self._refute(shadow.goals(), shadow.context)
            supplied = None if discarded.failure else self._refute(self._goals(outline, shadow.claims))
            if supplied is None or supplied.fault or hopeless & supplied.unsupplied.keys():
                return None
            if not supplied.unsupplied:
                refutations = supplied.refutations + discarded.refutations
                return (
                    supplied.unchecked
                    or discarded.unchecked
                    or _proof(self._context, outline, refutations, shadow)
                )
            hopeless |= supplied.unsupplied.keys()

    def _goals(self, outline: SupplyOutline, claims: Mapping[int, Term]) -> Iterator[Goal]:
        one = OneThread(self._context, Supply(outline.writers, claims))
        return supply_goals(one, outline.alone, outline.in_block, outline.in_warp)

    def _refute(
        self, goals: Iterable[Goal], context: ProofContext | None = None, persist: bool = True
    ) -> _Attempt:
        context, attempt = context or self._context, _Attempt()
        for count, goal in enumerate(goals):
            context.budget.check()
            stmt = goal.steps[0].statement if goal.purpose in (Purpose.WRITER, Purpose.SOURCE) else None
            at = stmt.site if isinstance(stmt, s.MemoryStmt | s.Meet) else None
            if count > _MOST_GOALS:
                return replace(attempt, fault=NoProof("there are too many reads to follow"))
            if at in attempt.unsupplied:
                continue
            part = about_one_write(goal) if goal.purpose is Purpose.WRITER else None
            verdict = (part and context.solver.by_part(part, goal.hypotheses)) or context.solver.refute(goal)
            if isinstance(verdict, Node):
                attempt.refutations.append(verdict)
            elif isinstance(verdict, Undecided) and verdict.solver_refutes:
                attempt.unchecked = SolverOnly(verdict.reason)
            elif at is None or isinstance(verdict, Undecided):  # others like it would be as hard
                failure = explain(context, goal, verdict)
                return replace(attempt, fault=replace(failure, site=at or failure.site))
            else:
                attempt.unsupplied[at] = replace(explain(context, goal, verdict), site=at)
                if not persist:
                    break
        return attempt


def _proof(
    context: ProofContext,
    outline: SupplyOutline,
    refutations: Iterable[Node] = (),
    shadow: ShadowProof | None = None,
) -> InitProof:
    claims = shadow.claims if shadow else {}
    certificate = node(
        "Goals.Certificate",
        view_data(context, outline.alone),
        tuple(pair(site(at), terms_data(context, writer)) for at, writer in outline.writers.items()),
        *(
            node("Goals.Pairing", plan_data(context, pairing.plan), terms_data(context, pairing.staying))
            for pairing in (outline.in_block, outline.in_warp)
        ),
        tuple(map(pair, map(site, claims), terms_data(context, claims.values()))),
        positives(shadow.shadow.suspects if shadow else ()),
        positives(shadow.view.followed if shadow else ()),
        loop_hints(shadow.context, shadow.view.hints) if shadow else (),
    )
    return InitProof(certificate, tuple(refutations))


def _loop_ending_on_a_vote(kernel: Kernel) -> int | None:
    """Proofs know nothing of what a meeting gives, and take long to fail on such a loop with meetings."""
    flow, everything = DataFlow(kernel.body), list(statements(kernel.body))
    received = {stmt.target for stmt in everything if isinstance(stmt, s.Meet)}
    has_shuffles = any(map(is_shuffle, everything))
    for loop in (stmt for stmt in everything if isinstance(stmt, s.Loop)):
        meetings = (stmt for stmt in statements(loop.body) if isinstance(stmt, s.Meet))
        if any(has_shuffles or meeting.mask is None for meeting in meetings) and not received.isdisjoint(
            flow.behind(*(branch.condition for branch, _ in loop_exits(loop)))
        ):
            return loop.site
    return None


def _watched(kernel: Kernel) -> Iterator[tuple[int, Expr]]:
    """What bears on who gets which value."""
    everything = list(statements(kernel.body))
    read = {stmt.access.buffer for stmt in everything if is_read(stmt, kernel)}
    for stmt in everything:
        if isinstance(stmt, s.MemoryStmt) and stmt.access.buffer in read:
            yield stmt.site, stmt.access.offset
        elif isinstance(stmt, s.Meet):
            yield stmt.site, Binary(Op.ADD, stmt.mask or ZERO, stmt.lane)
