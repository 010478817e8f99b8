"""Compares each stock kernel of a file, as Cuq would check it, with the PTX of a release build."""

import random
from dataclasses import dataclass

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.lower import CannotLower, Lowerer
from cuq_lsp.rust import emit_ptx
from tests.support.checking import ROOT
from tests.support.lowering import compile_file
from tests.validation.emitted.footprint import Mismatch
from tests.validation.emitted.lockstep import Lockstep
from tests.validation.emitted.memory import Memory
from tests.validation.emitted.trials import trial_of
from tests.validation.generator.transfers import transfer_kernel
from tests.validation.ptx.actions import NotModelled
from tests.validation.ptx.module import Module
from tests.validation.verdicts import HEADER

_MOST_STEPS = 100_000
_SPARE_LAUNCHES = 12


@dataclass(frozen=True)
class Compared:
    name: str
    mismatch: str | None = None
    skipped: str | None = None  # why nothing can be said


def compare_file(path, launches):
    compiled, module = compile_file(path), Module(emitted_ptx(path))
    lowerer = Lowerer(compiled)
    return [_compare(compiled, source, lowerer, module, launches) for source in compiled.kernels]


def compare_transfers(seeds, folder, launches):
    """Generated kernels, by seed."""
    path = folder / "transfers.rs"
    path.write_text(HEADER + "".join(map(transfer_kernel, seeds)), encoding="utf-8")
    return {int(each.name.rpartition("_")[2]): each for each in compare_file(path, launches)}


def stock_files(folders=("corpus", "kernels")):
    """Where a compiler hazard is labelled, Cuq itself says that the PTX may differ."""
    paths = sorted(path for folder in folders for path in (ROOT / "tests" / folder).rglob("*.rs"))
    texts = {path: path.read_text("utf-8") for path in paths}
    return [path for path, text in texts.items() if '"ptx-kernel"' in text and "compiler-hazard" not in text]


def emitted_ptx(path):
    return emit_ptx(compile_file(path), Budget())


def _compare(compiled, source, lowerer, module, launches):
    """A launch counts only if it touches memory, which one with a length of 0 may not."""
    chance, counted, doubt = random.Random(source.name), 0, "touches no memory"
    try:
        lowered = prepare(compiled, source, lowerer, Budget()).lowered
        entry = module.functions[module.addresses[source.name]]
        for number in range(launches + _SPARE_LAUNCHES):
            trial = trial_of(lowered, source, entry, chance, number)
            memory = Memory(lowered, module, trial.pointers, trial.words, number)
            run = Lockstep(lowered.kernel, module, source.name, trial, memory, _MOST_STEPS)
            run.run()
            counted, doubt = counted + bool(run.accesses), run.doubt or doubt
            if counted == launches:
                break
    except Mismatch as mismatch:
        return Compared(source.name, f"{mismatch}, with {trial.launch}")
    except (CannotLower, NotModelled) as problem:
        return Compared(source.name, skipped=str(problem))
    return Compared(source.name, skipped=None if counted else f"a thread {doubt}")
