"""Deletes each wait, fence and arrival of proved asynchronous kernels in turn, and says what Cuq finds."""

import argparse
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import replace

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.checks.common.wording import kernel_frames
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.asynchrony import gate_waits
from cuq_lsp.kernel.walk import rewrite, site_of, statements, unsupported
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.prove.outcome import NoProof
from cuq_lsp.prove.prover import prove
from cuq_lsp.rust import compile_unit, find_units
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.hangs import find_hang
from cuq_lsp.search.outcome import Effort, Found

RACE, DEADLOCK, PROVED, NEITHER = "race", "deadlock", "still proved", "NEITHER"


def calls(subject):
    """The sites of each call in the kernel that waits, fences or arrives.

    A copy keeps its own signal. So does a wait its token, without which the source would not compile.
    """
    sites, body = defaultdict(set), list(statements(subject.lowered.kernel.body))
    waits = (each.operation for each in body if isinstance(getattr(each, "operation", None), s.Await))
    by_token = {wait.buffer for wait in waits if not wait.by_parity} - {None}
    for stmt in body:
        match stmt:
            case s.Operate(operation=s.Signal(buffer, after=None)) if buffer in by_token:
                pass
            case s.Operate(operation=s.Open() | s.Close() | s.Commit() | s.Signal(after=s.Queue.BULK_LOADS)):
                pass
            case s.Operate(site):
                sites[kernel_frames(subject.compiled, subject.lowered.origins[site].frames)[0]].add(site)
    return sites


def without(kernel, sites):
    return replace(kernel, body=rewrite(kernel.body, lambda stmt: [] if site_of(stmt) in sites else [stmt]))


def is_proved(kernel, budget):
    with suppress(OutOfTime):
        return not unsupported(kernel.body) and not isinstance(prove(kernel, budget), NoProof)
    return False


def outcome(kernel, coq, seconds):
    """A finding counts once Coq has replayed it."""
    budget = Budget(seconds)

    def shows(found):
        return isinstance(found, Found) and isinstance(
            coq.load(refutation(kernel, found.witness), budget), Accepted
        )

    with suppress(OutOfTime):
        for effort in (Effort.QUICK, Effort.THOROUGH):
            if shows(find_violation(kernel, budget, effort=effort)):
                return RACE
            if gate_waits(kernel.body) and shows(find_hang(kernel, budget, effort)):
                return DEADLOCK
            if effort is Effort.QUICK and is_proved(kernel, budget):
                return PROVED
    return NEITHER


def subjects(path):
    for unit in find_units(path):
        compiled = compile_unit(unit, Budget())
        lowerer = Lowerer(compiled)
        for source in compiled.kernels:
            with suppress(CannotLower):
                yield prepare(compiled, source, lowerer, Budget())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation.deletions", description=__doc__)
    parser.add_argument("paths", nargs="+", help="files or crates")
    parser.add_argument("--seconds", type=float, default=60, help="for each kernel and each deletion")
    options = parser.parse_args()
    counts = Counter()
    with closing(CoqChecker()) as coq:
        for subject in (subject for path in options.paths for subject in subjects(path)):
            kernel, deletable = subject.lowered.kernel, calls(subject)
            if deletable and is_proved(kernel, Budget(options.seconds)):
                counts["proved kernels"] += 1
                for span, sites in deletable.items():
                    counts[result := outcome(without(kernel, sites), coq, options.seconds)] += 1
                    what = " and ".join(sorted({subject.lowered.origins[site].operation for site in sites}))
                    print(f"{subject.source.name}, line {span.line}, {what}: {result}", flush=True)
    print(", ".join(f"{name}: {number}" for name, number in counts.items()))


if __name__ == "__main__":
    main()
