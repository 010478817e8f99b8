"""Mutates proved kernels, and compares Cuq with the interpreter on each mutant."""

import random
from contextlib import suppress
from itertools import chain, zip_longest
from math import prod
from pathlib import Path

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget, KernelBudget, OutOfTime
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.races.decide import Decider
from cuq_lsp.checks.races.finder import Counterexample, Exclusions, ViolationFinder
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.theorems import refutation
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Launch
from cuq_lsp.kernel.stmt import MemoryStmt
from cuq_lsp.kernel.walk import statements, unsupported
from cuq_lsp.lower import Lowerer
from cuq_lsp.rust import CompileError
from cuq_lsp.search.launches.requirements import Requirements
from tests.mutation.interpreter import Interpreter
from tests.mutation.slips import KINDS, mutants
from tests.support.checking import CORPUS
from tests.support.lowering import compile_text

KERNELS = Path(__file__).with_name("kernels")
FOLDERS = [*sorted(CORPUS.iterdir()), *sorted(CORPUS.with_name("benchmarked").iterdir()), KERNELS]
FOUND, MISSED, PROVED, NO_RACE, NOT_BUILT = "found", "MISSED", "PROVED", "no race seen", "not built"

_LAUNCHES, _FEW_THREADS, _MOST_THREADS = 12, 400, 3_100
_SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 64, 65, 100, 130, 257, 600)
_BLOCKS = (1, 2, 3, 4, 8, 32, 64)


def correct_kernels():
    by_name = {path.name: path for folder in FOLDERS for path in sorted(folder.glob("*.rs"))}
    return [path for path in by_name.values() if "//~" not in path.read_text()]


def is_proved(path, folder):
    finder = finder_of(subject_of(path.read_text(), folder))
    with suppress(OutOfTime):
        return finder.decider.proves(finder.subject.lowered.kernel, finder.budget)
    return False


def outcomes(path, folder, coq, seed=0, most=None, steps=80_000):
    """Each mutant, or `most` of those that build, taking the kinds in turn, with what came of it."""
    text, built = path.read_text(), 0
    chosen = list(mutants(text))
    random.Random(f"{seed} {path.name}").shuffle(chosen)
    by_kind = [[each for each in chosen if each.kind == kind] for kind in KINDS]
    for mutant in filter(None, chain(*zip_longest(*by_kind))):
        if built == most:
            return
        try:
            subject = subject_of(mutant.text, folder)
        except CompileError:
            yield mutant, NOT_BUILT
            continue
        built += 1
        is_racy = races(subject.lowered.kernel, random.Random(seed), steps)
        yield mutant, _judged(subject, coq) if is_racy else NO_RACE


def subject_of(text, folder):
    compiled = compile_text(folder, text)
    return prepare(compiled, compiled.kernels[0], Lowerer(compiled), Budget())


def finder_of(subject):
    return ViolationFinder(subject, Decider(ResultCache(on_disk=False)), KernelBudget())


def races(kernel, chance, steps):
    """In one of a few random launches. Of a large one only some blocks start, so that they get further."""
    left = 0 if unsupported(kernel.body) else steps
    for launch in filter(None, (_launch(kernel, chance) for _ in range(_LAUNCHES))):
        blocks = range(prod(launch.grid))
        if (
            len(blocks) * prod(launch.block) > _FEW_THREADS
            and not _atomic_buffers(kernel)
            and kernel.cluster == 1
        ):
            blocks = chance.sample(blocks, min(len(blocks), chance.randint(1, 3)))
        if left > 0 and len(blocks) * prod(launch.block) <= _MOST_THREADS:
            interpreter = Interpreter(kernel, launch, _data(kernel, chance), chance, blocks)
            if interpreter.races(min(left, steps // 2)):
                return True
            left -= interpreter.steps
    return False


def _judged(subject, coq):
    """The prover is asked even where the search has made that needless."""
    kernel, finder = subject.lowered.kernel, finder_of(subject)
    with suppress(OutOfTime):
        if finder.decider.proves(kernel, finder.budget):
            return PROVED
        answer = finder.next(Exclusions())
        if isinstance(answer, Counterexample):
            return (
                FOUND
                if isinstance(coq.load(refutation(kernel, answer.found.witness), Budget()), Accepted)
                else MISSED
            )
    return MISSED


def _launch(kernel, chance):
    grid = chance.randint(1, 4), chance.randint(1, 2), chance.randint(1, 2)
    block = chance.choice(_BLOCKS), chance.randint(1, 3), chance.randint(1, 2)
    sizes = _SIZES[: chance.randint(4, len(_SIZES))]
    arguments = (to_bits(1, each.bits) if each.is_float else chance.choice(sizes) for each in kernel.params)
    return Requirements(kernel).fit(Launch(grid, block, tuple(arguments)))


def _atomic_buffers(kernel):
    accesses = (each.access for each in statements(kernel.body) if isinstance(each, MemoryStmt))
    return {access.buffer for access in accesses if access.strong}


def _data(kernel, chance):
    """Zeroes under atomics, rising numbers where their order is stated, and else those or a jumble."""
    atomic = _atomic_buffers(kernel)
    arranged = {each.elements.buffer for each in kernel.arrangements}
    jumble = [chance.randrange(8) for _ in range(chance.choice((0, 31)))]

    def element(buffer, index):
        if buffer in atomic:
            return 0
        return jumble[index % len(jumble)] if jumble and buffer not in arranged else index

    return element
