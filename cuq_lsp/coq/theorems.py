"""The fixed statements that Coq is asked to accept about one kernel."""

import re
from dataclasses import dataclass

from cuq_lsp.coq import terms
from cuq_lsp.coq.certificate import Certificate, CountingCertificate
from cuq_lsp.coq.schedule import schedule
from cuq_lsp.coq.sources import ROOT
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.kernel.walk import unsupported
from cuq_lsp.search.witness import Violation, Witness

WITNESS_MODULE = "Witness.Check"
EXAMPLE_MODULE = "Witness.Example"

_COUNTERS_MODULE = "Kernel.Counters"
_SAFETY = f"{ROOT}.Kernel.Safety"

# Commands that would let a certificate assume its theorem or change what the statement means.
_FORBIDDEN = re.compile(
    r"\b(Admitted|Admit|Abort|Axioms?|Parameters?|Conjectures?|Hypothes[ie]s|Variables?|Declare|Unset"
    r"|Module|Notation|Infix|Coercion|Require|Redirect|Reset|Succeed|Fail|Primitive|bypass_check)\b"
    r"|\bContext\s*[({`]|\"|\(\*|\*\)"
)


class Inadmissible(Exception):
    """Evidence that is refused without asking Coq."""


@dataclass(frozen=True)
class Script:
    """Follows `runner.HEADER`. Its theorem about the kernel is named `verdict`."""

    modules: tuple[str, ...]
    text: str


def refutation(kernel: Kernel, witness: Witness) -> Script:
    is_race = witness.violation is Violation.RACE
    claim = "~ race_free the_kernel" if is_race else "~ divergence_free the_kernel"
    lemma = "race_confirmed" if is_race else "divergence_confirmed"
    theorem = f"""\
Theorem verdict : {claim}.
Proof. apply ({lemma} the_kernel the_witness). vm_cast_no_check (eq_refl Confirmed). Qed.
"""
    return Script((WITNESS_MODULE,), _witness_definitions(kernel, witness) + theorem)


def diagnosis(kernel: Kernel, witness: Witness) -> Script:
    """Prints why a witness is refused."""
    check = "check_race" if witness.violation is Violation.RACE else "check_divergence"
    command = f"Eval vm_compute in {check} the_kernel the_witness.\n"
    return Script((WITNESS_MODULE,), _witness_definitions(kernel, witness) + command)


def safety(kernel: Kernel, certificate: Certificate, launch: Launch) -> Script:
    """The statement uses full names, which nothing that the certificate defines or imports can hide."""
    _screen(kernel, certificate)
    imports = "".join(f"From {ROOT} Require Import {name}.\n" for name in certificate.modules)
    text = f"""\
{_kernel_definition(kernel)}
From {ROOT} Require {EXAMPLE_MODULE} {_COUNTERS_MODULE}.
Theorem assumptions_can_be_met : exists L, admits the_kernel L.
Proof.
  apply (Example.some_launch_admitted the_kernel {terms.example(launch)}).
  vm_cast_no_check (eq_refl true).
Qed.

{imports}{certificate.definitions}

Theorem verdict : Logic.and ({_race_freedom(certificate)} the_kernel) ({_SAFETY}.divergence_free the_kernel).
Proof.
{certificate.proof}
Qed.
"""
    return Script((EXAMPLE_MODULE, _COUNTERS_MODULE, *certificate.modules), text)


def _race_freedom(certificate: Certificate) -> str:
    if isinstance(certificate, CountingCertificate) and certificate.counters:
        sites = terms.listing(map(terms.site, certificate.counters))
        return f"{_SAFETY}.race_free_among ({ROOT}.{_COUNTERS_MODULE}.orderly {sites})"
    if certificate.assumes_no_load_buffering:
        return f"{_SAFETY}.race_free_among {_SAFETY}.no_load_buffering"
    return f"{_SAFETY}.race_free"


def _screen(kernel: Kernel, certificate: Certificate) -> None:
    if unsupported(kernel.body):
        raise Inadmissible("the kernel has a construct that is not modelled")
    if word := _FORBIDDEN.search(f"{certificate.definitions} {certificate.proof}"):
        raise Inadmissible(f"a certificate may not contain `{word[0]}`")


def _kernel_definition(kernel: Kernel) -> str:
    return f"Definition the_kernel : kernel := {terms.kernel(kernel)}.\n"


def _witness_definitions(kernel: Kernel, witness: Witness) -> str:
    return f"""\
{_kernel_definition(kernel)}
From {ROOT} Require Import {WITNESS_MODULE}.
Definition the_witness : witness := {schedule(kernel, witness)}.
"""
