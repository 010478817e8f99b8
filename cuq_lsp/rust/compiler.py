"""From a unit to its MIR and kernels."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.ir.module import Module
from cuq_lsp.rust import flags, oxide
from cuq_lsp.rust.compiled import Compiled
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.kernels import (
    add_expanded_kernels,
    as_compiled,
    find_kernels,
    has_unexplained_entry,
    imported_kernels,
)
from cuq_lsp.rust.lone import print_lone_file
from cuq_lsp.rust.model import BuildFailed, CompileError, Dialect, Progress, Unit
from cuq_lsp.rust.modules import generic_kernels, macros_mark_kernel, marks_kernel
from cuq_lsp.rust.recovery import recovering
from cuq_lsp.rust.rustc import Printed, resolve_files

Overlay = Mapping[str, str] | Mapping[Path, str] | None
_DEPENDENCY_SECONDS = 300
_with_unexported_kernels: set[Unit] = set()  # remembered, so that a save takes one run


def compile_unit(
    unit: Unit, budget: Budget, overlay: Overlay = None, progress: Progress | None = None
) -> Compiled:
    """Compiles the files on disk, or for paths in `overlay` the text given there.

    Raises CompileError, ToolMissing, or what the budget raises. Builds that happen once, of `core`
    and of dependencies, can be cancelled but do not count against the budget's time.
    """
    return _compile(unit, flags.FOR_ANALYSIS, budget, overlay, progress)


def compile_optimised(compiled: Compiled, budget: Budget) -> Compiled:
    """With the MIR that a release build hands to the backend."""
    return _compile(compiled.unit, flags.AS_RELEASED, budget, compiled.sources, None)


def emit_ptx(compiled: Compiled, budget: Budget) -> str:
    """The PTX of a release build."""
    return print_again(compiled, flags.EMIT_PTX, budget).text


def compile_dependency(compiled: Compiled, crate: str, budget: Budget) -> str | None:
    """The MIR of a dependency as it was for `compiled`, if there is any to be had."""
    from cuq_lsp.rust.cargo.replay import print_dependency

    try:
        with budget.off_the_clock(_DEPENDENCY_SECONDS) as set_up:
            text = print_dependency(compiled.unit, crate, set_up, compiled.sources)
    except (CompileError, BuildFailed, OSError):
        return None
    return text and resolve_files(text)


def print_again(
    compiled: Compiled, printing: Sequence[str], budget: Budget, overlay: Overlay = None
) -> Printed:
    edition = [f"--edition={compiled.edition}"] if compiled.edition else []
    return _print(compiled.unit, (*edition, *printing), budget, overlay or compiled.sources, None)


def _compile(
    unit: Unit, printing: Sequence[str], budget: Budget, overlay: Overlay, progress: Progress | None
) -> Compiled:
    """rustc makes IR only for what is exported or used. Making it for everything is slow."""
    if unit not in _with_unexported_kernels:
        compiled = _read(unit, _print(unit, printing, budget, overlay, progress), budget)
        generic = generic_kernels(compiled.sources) if unit.dialect is Dialect.OXIDE else ()
        may_import = {each.span for each in generic} - {kernel.item_span for kernel in compiled.kernels}
        if not may_import and all(kernel.symbol and not kernel.is_generic for kernel in compiled.kernels):
            return compiled
        _with_unexported_kernels.add(unit)
    return _read(unit, _print(unit, (*printing, *flags.EVEN_UNUSED), budget, overlay, progress), budget)


def _read(unit: Unit, printed: Printed, budget: Budget) -> Compiled:
    has_host_code, sources = unit.dialect is Dialect.OXIDE, printed.sources
    mir = resolve_files(oxide.without_host_code(printed.text) if has_host_code else printed.text)
    ir, index = Module(printed.ir), SourceIndex(sources)
    kernels = find_kernels(mir, index, unit.dialect, plain=unit.cargo is None and not marks_kernel(sources))
    inputs = {file: digest for file, digest in printed.inputs.items() if file not in sources}
    compiled = Compiled(
        unit,
        mir,
        ir,
        printed.backend,
        kernels,
        sources,
        index,
        printed.toolchain,
        printed.edition,
        printed.crates,
        printed.dependencies_digest,
        inputs,
    )
    if has_host_code:
        kernels = oxide.with_launches([*kernels, *imported_kernels(ir, index, sources)], index)
    elif has_unexplained_entry(kernels, mir, ir, unit.dialect) or any(
        starmap(macros_mark_kernel, sources.items())
    ):
        kernels = add_expanded_kernels(
            kernels, mir, index, print_again(compiled, flags.EXPAND_MACROS, budget).text
        )
    return replace(compiled, kernels=as_compiled(kernels, mir, ir))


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
