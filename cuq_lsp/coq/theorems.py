"""The fixed statements that Coq is asked to accept about one kernel. Only printed data fills their gaps."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

from cuq_lsp.coq import terms
from cuq_lsp.coq.certificate import Certificate, Convergence, ProgressProof, ProtocolProof
from cuq_lsp.coq.data import Data, Inadmissible, camel_case, definition, node, text
from cuq_lsp.coq.schedule import hang, schedule
from cuq_lsp.coq.sources import ROOT
from cuq_lsp.kernel.asynchrony import is_asynchronous
from cuq_lsp.kernel.layout import Layout
from cuq_lsp.kernel.program import Kernel, Launch, Thread
from cuq_lsp.kernel.residency import Residency
from cuq_lsp.kernel.stmt import is_aligned
from cuq_lsp.kernel.walk import by_site, unsupported
from cuq_lsp.search.witness import Standstill, Violation, Witness

WITNESS_MODULE = "Witness.Check"
PHASES_MODULE = "Proof.Sound"
PROTOCOL_MODULE = "Protocol.Sound"
_ASYNCHRONOUS_MODULE = "Async.Sound"
_BOUNDS_MODULE = "Proof.Bounds"
_INIT_MODULE = "Init.Sound"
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
    diagnosis: str = ""  # a text that prints why a witness is refused


class _Claim(NamedTuple):
    """What a witness refutes, and how Coq checks that. The checker and its theorem take the `operands`."""

    denied: str
    module: str
    checker: str
    soundness: str
    operands: str = ""


def refutation(kernel: Kernel, witness: Witness) -> Script:
    """Of freedom from races, divergence or hangs."""
    if standstill := witness.standstill:
        # The search keeps a hang's elements distinct or sorted, but Coq cannot check that of endless reads.
        return _hang_refutation(replace(kernel, arrangements=()), witness, standstill)
    setting = ""
    if witness.violation is not Violation.DIVERGENCE and is_asynchronous(kernel):
        denied, setting = (
            "Kernel.Asynchrony.asynchronously_safe the_asynchrony",
            _asynchrony_definition(kernel),
        )
        claim = _Claim(
            denied, "Witness.Asynchronous", "check_asynchronous", "fault_confirmed", "the_asynchrony"
        )
    elif witness.violation is Violation.RACE:
        claim = _Claim("race_free", WITNESS_MODULE, "check_race", "race_confirmed")
    elif witness.violation is Violation.DIVERGENCE and _lacks_lane(kernel, witness):
        claim = _Claim("divergence_free", "Witness.WholeWarp", "check_whole_warp", "whole_warp_confirmed")
    elif witness.violation is Violation.DIVERGENCE and len(set(witness.culprits)) == 1:
        *earlier, arrival = witness.events
        thread, witness = _thread(arrival.thread), replace(witness, events=tuple(earlier))
        claim = _Claim("divergence_free", "Witness.OwnLane", "check_own_lane", "own_lane_confirmed", thread)
    else:
        claim = _Claim("divergence_free", WITNESS_MODULE, "check_divergence", "divergence_confirmed")
    return _refuted(kernel, claim, setting + _witness_definition(kernel, witness))


def _hang_refutation(kernel: Kernel, witness: Witness, standstill: Standstill) -> Script:
    if standstill.waiting:
        denied = "Kernel.Deadlock.deadlock_free the_asynchrony"
        operands = f"the_asynchrony {_thread(standstill.waiting[0].thread)}"
        claim = _Claim(denied, "Witness.Deadlocked", "check_deadlock", "deadlock_confirmed", operands)
        return _refuted(kernel, claim, _asynchrony_definition(kernel) + _witness_definition(kernel, witness))
    is_whole = len(standstill.started) == prod(witness.launch.grid)
    promise = _promise(Residency.TOGETHER if is_whole else Residency.IN_ORDER)
    claim = _Claim(
        f"Kernel.Progress.hang_free {promise}", "Witness.Hang", "check_hang", "hang_confirmed", promise
    )
    return _refuted(kernel, claim, definition("the_witness", "Hang.hang", hang(kernel, witness, standstill)))


def lockstep_refutation(kernel: Kernel, sites: list[int], witness: Witness) -> Script:
    listed = text(tuple(map(terms.site, sites)))
    denied = f"Kernel.Lockstep.lanes_ordered {listed}"
    claim = _Claim(denied, "Lockstep.Lanes", "check_lanes", "lanes_confirmed", listed)
    return _refuted(kernel, claim, _witness_definition(kernel, witness))


def bounds_refutation(kernel: Kernel, layout: Layout, witness: Witness) -> Script:
    denied = "Kernel.Bounds.memory_safe the_layout"
    claim = _Claim(denied, "Witness.Bounds", "check_bounds", "fault_confirmed", "the_layout")
    return _refuted(kernel, claim, _layout_definition(kernel, layout) + _witness_definition(kernel, witness))


def init_refutation(kernel: Kernel, witness: Witness) -> Script:
    way = text(tuple(position + 1 for position in witness.spread.way) if witness.spread else ())
    claim = _Claim("Kernel.Init.initialised", "Init.Witness", "check_init", "use_confirmed", way)
    return _refuted(kernel, claim, _witness_definition(kernel, witness))


def _refuted(kernel: Kernel, claim: _Claim, definitions: str) -> Script:
    setting = _about(kernel, (claim.module,), definitions)
    operands = f"{claim.operands} the_kernel the_witness".lstrip()
    theorem = f"""
Theorem verdict : ~ {claim.denied} the_kernel.
Proof.
  apply ({claim.module}.{claim.soundness} {operands}).
  vm_cast_no_check (eq_refl Check.Confirmed).
Qed.
"""
    diagnosis = f"Eval vm_compute in {claim.module}.{claim.checker} {operands}.\n"
    return Script(setting.modules, setting.text + theorem, setting.text + diagnosis)


def _thread(thread: Thread) -> str:
    return f"({text(node('Thread', 0, thread.block, thread.rank))})"


def _lacks_lane(kernel: Kernel, witness: Witness) -> bool:
    first, second = (witness.events[position].site for position in witness.culprits)
    return first == second and is_aligned(by_site(kernel.body).get(first))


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
    return Script(modules, f"{_kernel_definition(kernel)}\nFrom {ROOT} Require {' '.join(modules)}.\n{rest}")


@lru_cache(maxsize=2)
def _kernel_definition(kernel: Kernel) -> str:
    return definition("the_kernel", "kernel", terms.kernel(kernel))


def _witness_definition(kernel: Kernel, witness: Witness) -> str:
    return f"Definition the_witness : Check.witness := {text(schedule(kernel, witness))}.\n"


def _asynchrony_definition(kernel: Kernel) -> str:
    return f"Definition the_asynchrony : Kernel.Asynchrony.asynchrony := {text(terms.asynchrony(kernel))}.\n"


def _layout_definition(kernel: Kernel, layout: Layout) -> str:
    return f"Definition the_layout : Kernel.Bounds.layout := {text(terms.layout(kernel, layout))}.\n"
