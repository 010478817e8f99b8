"""What a prover hands to Coq: data alone. `theorems` puts it into a fixed statement."""

from dataclasses import dataclass

from cuq_lsp.coq.data import Data, definition
from cuq_lsp.kernel.residency import Residency

NO_LOAD_BUFFERING = "no load buffering: no read takes its value from a write that comes after it"
NO_RACE = "there is no data race"
NO_WRAP = "the counters that hand out slots or tickets do not wrap around"
NO_RELEASE_BY_EXIT = "a named barrier with a thread count waits for that many arrivals, even if threads exit"


@dataclass(frozen=True)
class ProtocolProof:
    """For the pairs of accesses that only atomics order. See `coq/Protocol/Sound.v`."""

    scripts: Data
    refutations: Data
    counters: tuple[int, ...]  # the sites of the updates that are assumed not to wrap


@dataclass(frozen=True)
class Convergence:
    """Shows that there is no divergence. See `convergence_goals` in `coq/Proof/Obligations.v`."""

    plan: Data
    refutations: Data

    def definitions(self) -> str:
        plan = definition("the_plan", "Obligations.plan", self.plan)
        return plan + definition("the_refutations", "list Refutation.refutation", self.refutations)


@dataclass(frozen=True)
class AsynchronousProof:
    """For all that barriers alone do not show. See `coq/Async/Sound.v`."""

    outline: Data
    refutations: Data
    has_named_barriers: bool


@dataclass(frozen=True, repr=False)
class Certificate:
    """See `coq/Proof/Sound.v`."""

    outline: Data
    refutations: Data
    protocol: ProtocolProof | None = None
    convergence: Convergence | None = None  # the part of it that other proofs can use
    asynchronous: AsynchronousProof | None = None

    @property
    def hypotheses(self) -> tuple[str, ...]:
        """What its theorem assumes of executions, in words."""
        if self.protocol is None:
            return (NO_RELEASE_BY_EXIT,) if self.asynchronous and self.asynchronous.has_named_barriers else ()
        return (NO_LOAD_BUFFERING, NO_WRAP) if self.protocol.counters else (NO_LOAD_BUFFERING,)

    def definitions(self) -> str:
        refutations = "list Refutation.refutation"
        text = definition("the_certificate", "Obligations.certificate", self.outline)
        text += definition("the_refutations", refutations, self.refutations)
        if self.protocol is not None:
            text += definition("the_protocol", "Sound.protocol", self.protocol.scripts)
            text += definition("the_protocol_refutations", refutations, self.protocol.refutations)
        if self.asynchronous is not None:
            text += definition("the_routes", "Async.Certificate.async_certificate", self.asynchronous.outline)
            text += definition("the_route_refutations", refutations, self.asynchronous.refutations)
        return text

    def __repr__(self) -> str:
        """Caches key on this, and the default would write out each use of a shared part."""
        return f"Certificate({self.definitions()!r}, {self.protocol and self.protocol.counters})"


@dataclass(frozen=True)
class WaitProof:
    """Shows that no thread polls for ever, given that there is no race. See `coq/Progress/Sound.v`."""

    promise: Residency
    races: Certificate | Convergence  # with only the latter, that there is no race is a premise
    scripts: ProtocolProof

    @property
    def counters(self) -> tuple[int, ...]:
        protocol = self.races.protocol if isinstance(self.races, Certificate) else None
        return tuple(sorted({*self.scripts.counters, *(protocol.counters if protocol else ())}))


@dataclass(frozen=True)
class ProgressProof:
    """See `coq/Progress/Ending.v`."""

    termination: Data
    refutations: Data
    rest: Convergence | WaitProof

    @property
    def promise(self) -> Residency:
        return self.rest.promise if isinstance(self.rest, WaitProof) else Residency.ANY_ORDER

    @property
    def hypotheses(self) -> tuple[str, ...]:
        if not isinstance(self.rest, WaitProof):
            return ()
        premise = (NO_RACE,) if isinstance(self.rest.races, Convergence) else ()
        return (*premise, NO_LOAD_BUFFERING, NO_WRAP) if self.rest.counters else (*premise, NO_LOAD_BUFFERING)
