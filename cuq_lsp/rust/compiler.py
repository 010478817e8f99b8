"""From a unit to its MIR and kernels."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust import flags, oxide
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.kernels import add_expanded_kernels, find_kernels
from cuq_lsp.rust.lone import print_lone_file
from cuq_lsp.rust.model import BuildFailed, Compiled, CompileError, Dialect, Progress, Unit
from cuq_lsp.rust.modules import marks_kernel
from cuq_lsp.rust.recovery import recovering
from cuq_lsp.rust.rustc import Printed, resolve_files

Overlay = Mapping[str, str] | Mapping[Path, str] | None
_DEPENDENCY_SECONDS = 300


def compile_unit(
    unit: Unit, budget: Budget, overlay: Overlay = None, progress: Progress | None = None
) -> Compiled:
    """Compiles the files on disk, or for paths in `overlay` the text given there.

    Raises CompileError, ToolMissing, or what the budget raises. Builds that happen once, of `core`
    and of dependencies, can be cancelled but do not count against the budget's time.
    """
    printed = _print(unit, flags.FOR_ANALYSIS, budget, overlay, progress)
    has_host_code = unit.dialect is Dialect.OXIDE
    mir, files = resolve_files(oxide.without_host_code(printed.text) if has_host_code else printed.text)
    sources = printed.sources
    foreign = tuple(file for file in files if file not in sources and not _is_standard_library(file))
    index = SourceIndex(sources, foreign)
    kernels = find_kernels(mir, index, unit.dialect, plain=unit.cargo is None and not marks_kernel(sources))
    if has_host_code:
        kernels = oxide.as_launched(kernels, printed.text, index)
    inputs = {file: digest for file, digest in printed.inputs.items() if file not in sources}
    compiled = Compiled(
        unit,
        mir,
        printed.backend,
        kernels,
        sources,
        printed.toolchain,
        foreign,
        printed.dependencies_digest,
        inputs,
    )
    return compiled if has_host_code else add_expanded_kernels(compiled)


def compile_optimised(unit: Unit, budget: Budget, overlay: Overlay = None) -> str:
    """The MIR that a release build hands to the backend, with spans."""
    return resolve_files(_print(unit, (*flags.RELEASE, *flags.PRINT_MIR), budget, overlay, None).text)[0]


def emit_ptx(unit: Unit, budget: Budget, overlay: Overlay = None) -> str:
    """The PTX of a release build."""
    with tempfile.TemporaryDirectory(prefix="cuq-") as folder:
        emitting = ("-Cpanic=abort", "-Ccodegen-units=1", "--emit=asm=-", f"--out-dir={folder}")
        return _print(unit, (*flags.RELEASE, *emitting), budget, overlay, None).text


def expand_macros(compiled: Compiled) -> str:
    """The crate's source as rustc sees it once macros and `cfg` have had their say; empty if it fails."""
    try:
        return _print(
            compiled.unit, flags.EXPAND_MACROS, Budget(_DEPENDENCY_SECONDS), compiled.sources, None
        ).text
    except (CompileError, BuildFailed):
        return ""


def compile_dependency(compiled: Compiled, crate: str, budget: Budget, expanded: bool = False) -> str | None:
    """The MIR or expanded source of a dependency as it was for `compiled`, if there is any to be had."""
    if compiled.unit.cargo is None:
        return None
    from cuq_lsp.rust.cargo.replay import print_dependency

    try:
        with budget.off_the_clock(_DEPENDENCY_SECONDS) as set_up:
            text = print_dependency(compiled.unit, crate, set_up, compiled.sources, expanded)
    except (CompileError, BuildFailed, OSError):
        return None
    return text if expanded else text and resolve_files(text)[0]


def _print(
    unit: Unit, printing: Sequence[str], budget: Budget, overlay: Overlay, progress: Progress | None
) -> Printed:
    changed = {os.path.realpath(path): text for path, text in (overlay or {}).items()}
    report = progress or (lambda _: None)
    try:
        if unit.cargo is None:
            return recovering(unit, lambda: print_lone_file(unit, printing, budget, changed, report))
        from cuq_lsp.rust.cargo.replay import print_cargo_target  # a lone file is quicker without

        return recovering(unit, lambda: print_cargo_target(unit, printing, budget, changed, report))
    except OSError as error:
        raise BuildFailed(f"cannot compile {unit.name}: {error}") from error


def _is_standard_library(file: str) -> bool:
    return any(f"/library/{name}/" in Path(file).as_posix() for name in ("core", "alloc", "std", "stdarch"))
