"""Tries each toolchain once on a file with known answers, since the formats that Cuq reads are unstable."""

import contextlib
import re
from importlib import resources

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.text import digest
from cuq_lsp.base.version import version
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.simplify import simplify
from cuq_lsp.kernel.stmt import Store
from cuq_lsp.kernel.walk import statements, unsupported
from cuq_lsp.lower.errors import CannotLower
from cuq_lsp.lower.lowerer import Lowerer
from cuq_lsp.rust import BuildFailed, Compiled, CompileError, Unit, compile_unit


def try_toolchain(compiled: Compiled, budget: Budget) -> None:
    """Raises BuildFailed if what it prints cannot be read."""
    text = resources.files(__package__).joinpath("self_test.rs").read_text("utf-8")
    passed = cache_folder("toolchains") / digest(repr((compiled.toolchain.identity, version(), text)))
    if passed.exists():
        return
    # The file is never written. Its folder selects the toolchain.
    unit = Unit(compiled.unit.package_folder / "cuq_self_test.rs")
    with budget.off_the_clock() as set_up:
        fault = _first_fault(unit, text, set_up)
    if fault:
        raise BuildFailed(
            f"Cuq cannot read what rustc {compiled.toolchain.release} prints: on a file with known answers, "
            f"{fault}. Update Cuq, or set CUQ_RUSTC to another compiler"
        )
    with contextlib.suppress(OSError):
        passed.touch()


def _first_fault(unit: Unit, text: str, budget: Budget) -> str:
    try:
        compiled = compile_unit(unit, budget, {unit.root: text})
        if len(compiled.kernels) != 1:
            return "its function was not found"
        lowered = simplify(Lowerer(compiled).lower(compiled.kernels[0], budget), budget)
    except (CompileError, CannotLower) as error:
        return str(error)
    if gaps := unsupported(lowered.kernel.body):
        return f"it stopped at {lowered.origins[gaps[0].site].operation}"
    stores = [each for each in statements(lowered.kernel.body) if isinstance(each, Store)]
    expected = [Const(int(number)) for number in re.findall(r"; // (\d+)$", text, re.MULTILINE)]
    if [each.value for each in stores] != expected:
        return "some values were wrong"
    orderings = [use.name for use in lowered.origins[stores[-1].site].orderings]
    return "" if orderings == ["Release"] else "an ordering was wrong"
