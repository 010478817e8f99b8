"""Proves asynchronous code: plain accesses by their barriers where that works, and the rest along routes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from cuq_lsp.coq.certificate import AsynchronousProof, Certificate
from cuq_lsp.coq.data import Node
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.asynchrony import gate_waits, queues
from cuq_lsp.kernel.expr import Expr, Var
from cuq_lsp.kernel.walk import expressions, statements
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.certificate import certificate_data, counting_data
from cuq_lsp.prove.asynchronous.counts import changing_in, closed_forms, counting_hints
from cuq_lsp.prove.asynchronous.extents import extents
from cuq_lsp.prove.asynchronous.gates import Gates, Irregular
from cuq_lsp.prove.asynchronous.hops import Hops
from cuq_lsp.prove.asynchronous.obligations import Choices, Obligations, host_of
from cuq_lsp.prove.asynchronous.planning import Planner
from cuq_lsp.prove.asynchronous.routes import Need, Obligation
from cuq_lsp.prove.asynchronous.samples import Samples
from cuq_lsp.prove.asynchronous.search import RouteSearch
from cuq_lsp.prove.asynchronous.sizes import bytes_signalled
from cuq_lsp.prove.asynchronous.skeleton import Skeleton, synchronises
from cuq_lsp.prove.asynchronous.slicing import RouteSlicer
from cuq_lsp.prove.asynchronous.slots import Slots
from cuq_lsp.prove.asynchronous.stamps import Stamping, infer_stamping
from cuq_lsp.prove.asynchronous.streams import COMMITS, LANDINGS, Streams, is_barrier, recall_keys
from cuq_lsp.prove.outcome import NoProof, SolverOnly
from cuq_lsp.prove.phases.context import ProofContext
from cuq_lsp.prove.phases.generator import Generator, LoopHint, SymbolicResult
from cuq_lsp.prove.phases.invariants import infer_invariants
from cuq_lsp.prove.phases.obligations import DeferredPair, claim_goal
from cuq_lsp.prove.phases.prover import prove_by_phases, refute_each
from cuq_lsp.prove.phases.symbolic_state import Key, register_key

_REASONS = {
    Need.CLAIM: "could not show that this barrier always gets the arrivals and bytes that it expects",
    Need.PREVIOUS_PHASE: "could not show that no thread gets here a phase ahead of the barrier",
    Need.OWN_ARRIVAL: "could not find the arrival that this wait is for",
    Need.OPENING: "could not show that this mbarrier is initialised before it is used here",
    Need.GATE_UNUSED: "could not show that nobody uses this mbarrier once it is invalidated",
    Need.HOST_STARTED: "could not show that the block whose shared memory this uses has started",
    Need.HOST_STAYS: "could not show that this is over before the block whose shared memory it uses exits",
    Need.PREVIOUS_GRID: "could not show that this access follows a wait for the previous grid",
    Need.ORDER: "could not find the waits that order the accesses to this memory",
}


def prove_asynchronous(context: ProofContext) -> Certificate | SolverOnly | NoProof:
    body = context.kernel.body
    queued, has_gates, gated = queues(body), bool(gate_waits(body)), set[tuple[int, int]]()

    def is_gated(pair: DeferredPair) -> bool:
        return pair[0] in queued or pair[1] in queued or pair[:2] in gated

    def may_gate(pair: DeferredPair) -> bool:
        gated.update({pair[:2], pair[1::-1]} if has_gates else ())
        return has_gates

    plain = prove_by_phases(context, may_gate, is_gated)
    if isinstance(plain, NoProof):
        return plain
    try:
        rest = _RouteProver(context, frozenset(gated)).prove()
    except Irregular as error:
        return NoProof("could not find a pattern in the arrivals and waits at this barrier", error.site)
    if not isinstance(rest, AsynchronousProof):
        return rest
    return replace(plain, asynchronous=rest) if isinstance(plain, Certificate) else plain


class _RouteProver:
    def __init__(self, context: ProofContext, gated: frozenset[tuple[int, int]]) -> None:
        self._context, self._gated = context, gated
        kernel, formulas = context.kernel, context.formulas
        self._plain_hints = hints = infer_invariants(context)
        self._registers = frozenset(map(register_key, context.relevance.followed))
        sampled = self._sampled_registers()
        constants = [load for load in context.relevance.loads_of_constants() if load.target in sampled]
        self._streams = streams = Streams(kernel.body, constants)
        self._skeleton = skeleton = Skeleton(kernel.body, sampled)
        uncounted = {
            loop.site: changing_in(formulas, streams, loop, hints[loop.site])
            for loop in context.relevance.loops
        }
        self._plain = self._describe(uncounted, self._registers.union(*map(recall_keys, constants)))
        self._samples = Samples(context, skeleton, self._streams, self._plain)
        self._gates = Gates(
            formulas,
            kernel.cluster,
            self._streams,
            self._samples,
            partial(bytes_signalled, context.pairs, streams, self._plain),
        )
        self._slots = Slots(context.pairs, self._streams, self._gates.phases)
        self._planner = Planner(context, self._slots, skeleton, self._samples, self._gates)

    def prove(self) -> AsynchronousProof | SolverOnly | NoProof:
        context, kernel, streams = self._context, self._context.kernel, self._streams
        for meeting in context.relevance.meetings:
            if is_barrier(meeting) and meeting.mask and context.formulas.of(meeting.mask).unknowns:
                return NoProof("could not count the warp barriers, as this one's mask varies", meeting.site)
        keys = self._registers | streams.keys
        hints = counting_hints(context, streams, self._samples, self._plain_hints, keys)
        described = self._describe(hints, keys)
        refutations = refute_each(context, (claim_goal(claim, context.pairs) for claim in described.claims))
        if not isinstance(refutations, list):
            return refutations
        stamping, growing = self._stamping()
        choices = Choices(
            self._gates.families, stamping, self._gated, dict(self._keepers()), self._planner.opens_fenced
        )
        hops, routes = Hops(kernel, self._slots, choices.families, described.steps), []
        minor = streams.sites.keys() - stamping.restarts.keys() if stamping.restarts else ()
        search = RouteSearch(
            context,
            hops,
            RouteSlicer(self._slots, kernel.cluster),
            extents(context.pairs, described.steps, self._skeleton.place_of),
            self._planner.route,
            {at.counted(each) for at in (self._slots.first, self._slots.second) for each in minor},
        )
        for obligation in Obligations(kernel, self._slots, choices, described.steps):
            if not (route := search.meet(obligation)):
                return _unmet(obligation)
            routes.append(route)
        counting = counting_data(context, streams, keys, hints, self._gates.phases)
        has_named = any(family.buffer is None for family in choices.families)
        return AsynchronousProof(
            certificate_data(context, counting, choices, routes), (*refutations, *growing), has_named
        )

    def _describe(self, hints: Mapping[int, LoopHint], keys: frozenset[Key]) -> SymbolicResult:
        context = self._context
        generator = Generator(
            context.formulas, context.budget, hints, partial(self._streams.update, context.formulas)
        )
        return generator.describe(context.kernel.body, keys)

    def _sampled_registers(self) -> frozenset[int]:
        """Those that decide the operations, and those of their loops that have no closed form."""
        context, seeds = self._context, list[Expr]()
        for stmt in statements(context.kernel.body):
            if isinstance(stmt, s.Operate):
                seeds += expressions(stmt)
            elif isinstance(stmt, s.Loop) and any(map(synchronises, statements(stmt.body))):
                hint = self._plain_hints[stmt.site]
                seeds += (Var(key // 2) for key in hint.carried - closed_forms(context.formulas, hint).keys())
        return context.relevance.behind(seeds, synchronises, through_floats=True)

    def _stamping(self) -> tuple[Stamping, list[Node]]:
        """Without stamps, writes in a loop may still be told apart by what the thread has counted."""
        context, place = self._context, self._skeleton.place_of
        accesses = [stmt for stmt in statements(context.kernel.body) if isinstance(stmt, s.MemoryStmt)]
        # Counts order a plain access and a copy, unless nothing lies between them.
        copied = {
            (place(each), each.access.buffer) for each in accesses if each.access.queue is s.Queue.COPIES
        }
        sites = {
            each.site
            for each in accesses
            if each.site in context.relevance.contested
            and (
                (each.access.queue and not isinstance(each, s.Load))
                or (place(each), each.access.buffer) in copied
            )
        }
        ends = {LANDINGS, *COMMITS.values(), *self._gates.deferred}
        closing = {stream: its for stream, its in self._streams.sites.items() if stream in ends}
        for restarts in (closing, {}) if closing and sites else ({},):
            stamping = infer_stamping(context, sites, restarts, self._plain_hints, self._registers)
            growing = refute_each(
                context, (claim_goal(claim, context.pairs) for claim in stamping.claims(context))
            )
            if isinstance(growing, list):
                return stamping, growing
        return Stamping({}, range(0), {}, frozenset(), dict.fromkeys(self._plain_hints, LoopHint())), []

    def _keepers(self) -> Iterator[tuple[int, Term]]:
        for stmt in statements(self._context.kernel.body):
            if isinstance(stmt, s.MemoryStmt | s.Operate) and host_of(
                self._context.kernel, self._slots.first, stmt
            ):
                yield stmt.site, self._planner.keeper(stmt)


def _unmet(obligation: Obligation) -> NoProof:
    acting = (obligation.first.statement, obligation.second.statement)
    sites = tuple(each.site for each in acting if isinstance(each, s.MemoryStmt | s.Operate))
    return NoProof(
        _REASONS[obligation.need], sites[0], accesses=sites if obligation.need is Need.ORDER else ()
    )
