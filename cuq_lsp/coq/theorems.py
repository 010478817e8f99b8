"""The fixed statements that Coq is asked to accept about one kernel. Only printed data fills their gaps."""

from dataclasses import dataclass

from cuq_lsp.coq import terms
from cuq_lsp.coq.certificate import Certificate
from cuq_lsp.coq.data import Data, Inadmissible, definition, text
from cuq_lsp.coq.schedule import schedule
from cuq_lsp.coq.sources import ROOT
from cuq_lsp.kernel.layout import Layout
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.search.witness import Violation, Witness

WITNESS_MODULE = "Witness.Check"
PHASES_MODULE = "Proof.Sound"
PROTOCOL_MODULE = "Protocol.Sound"
_BOUNDS_MODULE = "Proof.Bounds"
_BOUNDS_WITNESS_MODULE = "Witness.Bounds"
_LANES_MODULE = "Lockstep.Lanes"
_EXAMPLE_MODULE = "Witness.Example"


@dataclass(frozen=True)
class Script:
    """Follows `runner.HEADER`. Its theorem about the kernel is named `verdict`."""

    modules: tuple[str, ...]
    text: str


def refutation(kernel: Kernel, witness: Witness) -> Script:
    name = "race" if witness.violation is Violation.RACE else "divergence"
    theorem = f"""
Theorem verdict : ~ {name}_free the_kernel.
Proof.
  apply (Check.{name}_confirmed the_kernel the_witness).
  vm_cast_no_check (eq_refl Check.Confirmed).
Qed.
"""
    return _about(kernel, (WITNESS_MODULE,), _witness_definition(kernel, witness) + theorem)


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
    check = "check_race" if witness.violation is Violation.RACE else "check_divergence"
    command = f"Eval vm_compute in Check.{check} the_kernel the_witness.\n"
    return _about(kernel, (WITNESS_MODULE,), _witness_definition(kernel, witness) + command)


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
    return _proved(kernel, launch, module, certificate.definitions(), claim, proof)


def memory_safety(kernel: Kernel, layout: Layout, view: Data, refutations: Data, launch: Launch) -> Script:
    definitions = (
        _layout_definition(kernel, layout)
        + definition("the_view", "Obligations.view", view)
        + definition("the_refutations", "list Refutation.refutation", refutations)
    )
    claim = "Kernel.Bounds.memory_safe the_layout the_kernel"
    proof = "Proof.Bounds.certified_in_bounds the_layout the_kernel the_view the_refutations"
    return _proved(kernel, launch, _BOUNDS_MODULE, definitions, claim, proof)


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
    if certificate.protocol is None:
        return PHASES_MODULE, "race_free", f"Sound.certified_safe {operands}"
    operands += " the_protocol the_protocol_refutations"
    if not certificate.protocol.counters:
        return PROTOCOL_MODULE, "race_free_among no_load_buffering", f"Sound.protocol_safe {operands}"
    counters = text(tuple(map(terms.site, certificate.protocol.counters)))
    race_free = f"race_free_among (Counters.orderly {counters})"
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


def _layout_definition(kernel: Kernel, layout: Layout) -> str:
    return f"Definition the_layout : Kernel.Bounds.layout := {text(terms.layout(kernel, layout))}.\n"
