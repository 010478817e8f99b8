"""The fixed statements that Coq is asked to accept about one kernel. Only printed data fills their gaps."""

from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from cuq_lsp.coq import terms
from cuq_lsp.coq.certificate import Certificate, Convergence, ProgressProof, ProtocolProof
from cuq_lsp.coq.data import Data, Inadmissible, camel_case, definition, node, text
from cuq_lsp.coq.schedule import hang, schedule
from cuq_lsp.coq.sources import ROOT
from cuq_lsp.kernel.asynchrony import is_asynchronous
from cuq_lsp.kernel.layout import Layout
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.kernel.stmt import is_aligned
from cuq_lsp.kernel.walk import by_site, unsupported
from cuq_lsp.search.witness import Violation, Witness

WITNESS_MODULE = "Witness.Check"
PHASES_MODULE = "Proof.Sound"
PROTOCOL_MODULE = "Protocol.Sound"
_ASYNCHRONOUS_MODULE = "Async.Sound"
_BOUNDS_MODULE = "Proof.Bounds"
_BOUNDS_WITNESS_MODULE = "Witness.Bounds"
_LANES_MODULE = "Lockstep.Lanes"
_INIT_MODULE = "Init.Sound"
_INIT_WITNESS_MODULE = "Init.Witness"
_OWN_LANE_MODULE = "Witness.OwnLane"
_WHOLE_WARP_MODULE = "Witness.WholeWarp"
_HANG_MODULE = "Witness.Hang"
_ASYNCHRONOUS_WITNESS_MODULE = "Witness.Asynchronous"
_DEADLOCK_MODULE = "Witness.Deadlocked"
ENDING_MODULE = "Progress.Ending"
_WAITS_MODULE = "Progress.Sound"
_REFUTATIONS = "list Refutation.refutation"
_NO_PROTOCOL = ProtocolProof(node("Sound.Protocol", (), (), (), ()), (), ())
_EXAMPLE_MODULE = "Witness.Example"


@dataclass(frozen=True)
class Script:
    """Follows `runner.HEADER`. Its theorem about the kernel is named `verdict`."""

    modules: tuple[str, ...]
    text: str


def refutation(kernel: Kernel, witness: Witness) -> Script:
    claim = _claim(kernel, witness)
    theorem = f"""
Theorem verdict : ~ {claim.denied} the_kernel.
Proof.
  apply ({claim.soundness} the_kernel the_witness).
  vm_cast_no_check (eq_refl Check.Confirmed).
Qed.
"""
    return _about(_refuted(kernel, witness), (claim.module,), claim.definition + theorem)


def lockstep_refutation(kernel: Kernel, sites: list[int], witness: Witness) -> Script:
    listed = text(tuple(map(terms.site, sites)))
    theorem = f"""
Theorem verdict : ~ Kernel.Lockstep.lanes_ordered {listed} the_kernel.
Proof.
  apply (Lanes.lanes_confirmed {listed} the_kernel the_witness).
  vm_cast_no_check (eq_refl Check.Confirmed).
Qed.
"""
    return _about(kernel, (_LANES_MODULE,), _witness_definition(kernel, witness) + theorem)


def diagnosis(kernel: Kernel, witness: Witness) -> Script:
    """Prints why a witness is refused."""
    claim = _claim(kernel, witness)
    command = f"Eval vm_compute in {claim.checker} the_kernel the_witness.\n"
    return _about(_refuted(kernel, witness), (claim.module,), claim.definition + command)


def _refuted(kernel: Kernel, witness: Witness) -> Kernel:
    """The search keeps a hang's elements distinct or sorted, but Coq cannot check that of endless reads."""
    return replace(kernel, arrangements=()) if witness.standstill else kernel


class _Claim(NamedTuple):
    """What a witness refutes, and how Coq checks that."""

    denied: str
    module: str
    checker: str
    soundness: str
    definition: str


def _claim(kernel: Kernel, witness: Witness) -> _Claim:
    if witness.standstill and witness.standstill.waiting:
        waiter = witness.standstill.waiting[0].thread
        operands = f"the_asynchrony {text(node('Thread', 0, waiter.block, waiter.rank))}"
        names = (f"Deadlocked.{name} {operands}" for name in ("check_deadlock", "deadlock_confirmed"))
        term = _asynchrony_definition(kernel) + _witness_definition(kernel, witness)
        denied = "Kernel.Deadlock.deadlock_free the_asynchrony"
        return _Claim(denied, _DEADLOCK_MODULE, next(names), next(names), term)
    if standstill := witness.standstill:
        is_whole = len(standstill.started) == prod(witness.launch.grid)
        promise = _promise(Residency.TOGETHER if is_whole else Residency.IN_ORDER)
        term = f"Definition the_witness : Hang.hang := {text(hang(kernel, witness, standstill))}.\n"
        names = (f"Hang.{name} {promise}" for name in ("check_hang", "hang_confirmed"))
        return _Claim(f"Kernel.Progress.hang_free {promise}", _HANG_MODULE, next(names), next(names), term)
    if witness.violation is Violation.DIVERGENCE and _lacks_lane(kernel, witness):
        names = (f"WholeWarp.{name}" for name in ("check_whole_warp", "whole_warp_confirmed"))
        term = _witness_definition(kernel, witness)
        return _Claim("divergence_free", _WHOLE_WARP_MODULE, next(names), next(names), term)
    if witness.violation is Violation.DIVERGENCE and len(set(witness.culprits)) == 1:
        *earlier, arrival = witness.events
        thread = text(node("Thread", 0, arrival.thread.block, arrival.thread.rank))
        names = (f"OwnLane.{name} ({thread})" for name in ("check_own_lane", "own_lane_confirmed"))
        term = _witness_definition(kernel, replace(witness, events=tuple(earlier)))
        return _Claim("divergence_free", _OWN_LANE_MODULE, next(names), next(names), term)
    if witness.violation is not Violation.DIVERGENCE and is_asynchronous(kernel):
        names = (f"Asynchronous.{name} the_asynchrony" for name in ("check_asynchronous", "fault_confirmed"))
        term = _asynchrony_definition(kernel) + _witness_definition(kernel, witness)
        denied = "Kernel.Asynchrony.asynchronously_safe the_asynchrony"
        return _Claim(denied, _ASYNCHRONOUS_WITNESS_MODULE, next(names), next(names), term)
    name = "race" if witness.violation is Violation.RACE else "divergence"
    term = _witness_definition(kernel, witness)
    return _Claim(f"{name}_free", WITNESS_MODULE, f"Check.check_{name}", f"Check.{name}_confirmed", term)


def _lacks_lane(kernel: Kernel, witness: Witness) -> bool:
    first, second = (witness.events[position].site for position in witness.culprits)
    return first == second and is_aligned(by_site(kernel.body).get(first))


def bounds_refutation(kernel: Kernel, layout: Layout, witness: Witness) -> Script:
    theorem = """
Theorem verdict : ~ Kernel.Bounds.memory_safe the_layout the_kernel.
Proof.
  apply (Witness.Bounds.fault_confirmed the_layout the_kernel the_witness).
  vm_cast_no_check (eq_refl Check.Confirmed).
Qed.
"""
    definitions = _layout_definition(kernel, layout) + _witness_definition(kernel, witness)
    return _about(kernel, (_BOUNDS_WITNESS_MODULE,), definitions + theorem)


def safety(kernel: Kernel, certificate: Certificate, launch: Launch) -> Script:
    module, race_free, proof = _soundness(certificate)
    claim = f"{race_free} the_kernel /\\ divergence_free the_kernel"
    if is_asynchronous(kernel) != bool(certificate.asynchronous):
        raise Inadmissible("asynchronous code, and nothing else, needs a certificate for its waits")
    setting = _asynchrony_definition(kernel) if certificate.asynchronous else ""
    return _proved(kernel, launch, module, setting + certificate.definitions(), claim, proof)


def memory_safety(kernel: Kernel, layout: Layout, view: Data, refutations: Data, launch: Launch) -> Script:
    definitions = (
        _layout_definition(kernel, layout)
        + definition("the_view", "Obligations.view", view)
        + definition("the_refutations", "list Refutation.refutation", refutations)
    )
    claim = "Kernel.Bounds.memory_safe the_layout the_kernel"
    proof = "Proof.Bounds.certified_in_bounds the_layout the_kernel the_view the_refutations"
    return _proved(kernel, launch, _BOUNDS_MODULE, definitions, claim, proof)


def initialisation(kernel: Kernel, certificate: Data, refutations: Data, launch: Launch) -> Script:
    definitions = definition("the_certificate", "Init.Goals.certificate", certificate)
    definitions += definition("the_refutations", _REFUTATIONS, refutations)
    proof = "Init.Sound.certified_initialised the_kernel the_certificate the_refutations"
    return _proved(kernel, launch, _INIT_MODULE, definitions, "Kernel.Init.initialised the_kernel", proof)


def init_refutation(kernel: Kernel, witness: Witness) -> Script:
    way = text(tuple(position + 1 for position in witness.spread.way) if witness.spread else ())
    theorem = f"""
Theorem verdict : ~ Kernel.Init.initialised the_kernel.
Proof.
  apply (Init.Witness.use_confirmed {way} the_kernel the_witness).
  vm_cast_no_check (eq_refl Check.Confirmed).
Qed.
"""
    return _about(kernel, (_INIT_WITNESS_MODULE,), _witness_definition(kernel, witness) + theorem)


def hang_freedom(kernel: Kernel, proof: ProgressProof, launch: Launch) -> Script:
    definitions = definition("the_termination", "Ending.termination", proof.termination)
    definitions += definition("the_termination_refutations", _REFUTATIONS, proof.refutations)
    ending, rest = "the_termination the_termination_refutations", proof.rest
    if isinstance(rest, Convergence):
        claim = f"Kernel.Progress.hang_free {_promise(proof.promise)} the_kernel"
        theorem = f"Ending.certified_hang_free the_kernel the_plan the_refutations {ending}"
        return _proved(kernel, launch, ENDING_MODULE, definitions + rest.definitions(), claim, theorem)
    counters, promise = text(tuple(map(terms.site, rest.counters))), _promise(proof.promise)
    among = f"(Counters.meets_hypotheses {counters})"
    claim = f"Kernel.Progress.hang_free_among {among} {promise} the_kernel"
    if isinstance(rest.races, Convergence):
        claim = f"Kernel.Safety.race_free_among {among} the_kernel -> {claim}"
        definitions += rest.races.definitions()
        rule, races = "certified_unless_racing", "the_plan the_refutations"
    else:
        definitions += replace(rest.races, protocol=rest.races.protocol or _NO_PROTOCOL).definitions()
        rule, races = (
            "certified_progress",
            "the_certificate the_refutations the_protocol the_protocol_refutations",
        )
    definitions += definition("the_waits", "Progress.Sound.waiting", rest.scripts.scripts)
    definitions += definition("the_wait_refutations", _REFUTATIONS, rest.scripts.refutations)
    operands = f"{promise} {counters} the_kernel {races} {ending} the_waits the_wait_refutations"
    return _proved(kernel, launch, _WAITS_MODULE, definitions, claim, f"Progress.Sound.{rule} {operands}")


def _promise(promise: Residency) -> str:
    return f"Kernel.Progress.{camel_case(promise.name)}"


def _proved(kernel: Kernel, launch: Launch, module: str, definitions: str, claim: str, proof: str) -> Script:
    """`proof` turns a checker's `true` into the claim."""
    if unsupported(kernel.body):
        raise Inadmissible("the kernel has a construct that is not modelled")
    theorems = f"""\
Theorem assumptions_can_be_met : exists L, admits the_kernel L.
Proof.
  apply (Example.some_launch_admitted the_kernel {text(terms.example(launch))}).
  vm_cast_no_check (eq_refl true).
Qed.

{definitions}
Theorem verdict : {claim}.
Proof.
  apply ({proof}).
  vm_cast_no_check (eq_refl true).
Qed.
"""
    return _about(kernel, (_EXAMPLE_MODULE, module), theorems)


def _soundness(certificate: Certificate) -> tuple[str, str, str]:
    """The module that checks the certificate, the freedom from races that it shows, and its theorem."""
    operands = "the_kernel the_certificate the_refutations"
    if certificate.asynchronous:
        theorem = (
            f"Async.Sound.certified_asynchronously the_asynchrony {operands} the_routes the_route_refutations"
        )
        return _ASYNCHRONOUS_MODULE, "Kernel.Asynchrony.asynchronously_safe the_asynchrony", theorem
    if certificate.protocol is None:
        return PHASES_MODULE, "race_free", f"Sound.certified_safe {operands}"
    operands += " the_protocol the_protocol_refutations"
    if not certificate.protocol.counters:
        return PROTOCOL_MODULE, "race_free_among no_load_buffering", f"Sound.protocol_safe {operands}"
    counters = text(tuple(map(terms.site, certificate.protocol.counters)))
    race_free = f"race_free_among (Counters.meets_hypotheses {counters})"
    return PROTOCOL_MODULE, race_free, f"Sound.protocol_safe_if_unwrapped {counters} {operands}"


def _about(kernel: Kernel, modules: tuple[str, ...], rest: str) -> Script:
    """The modules are not imported, so none of their names can hide one in a statement."""
    start = f"""\
Definition the_kernel : kernel := {text(terms.kernel(kernel))}.

From {ROOT} Require {" ".join(modules)}.
"""
    return Script(modules, start + rest)


def _witness_definition(kernel: Kernel, witness: Witness) -> str:
    return f"Definition the_witness : Check.witness := {text(schedule(kernel, witness))}.\n"


def _asynchrony_definition(kernel: Kernel) -> str:
    return f"Definition the_asynchrony : Kernel.Asynchrony.asynchrony := {text(terms.asynchrony(kernel))}.\n"


def _layout_definition(kernel: Kernel, layout: Layout) -> str:
    return f"Definition the_layout : Kernel.Bounds.layout := {text(terms.layout(kernel, layout))}.\n"
