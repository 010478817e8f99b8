"""From a unit to its MIR and kernels."""

import os
from collections.abc import Mapping
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.rust.lone import compile_lone
from cuq_lsp.rust.model import Compiled, Progress, Unit


def compile_unit(
    unit: Unit,
    budget: Budget,
    overlay: Mapping[str, str] | Mapping[Path, str] | None = None,
    progress: Progress | None = None,
) -> Compiled:
    """Compiles the files on disk, or for paths in `overlay` the text given there.

    Raises CompileError, ToolMissing, or what the budget raises. Builds that happen once, of `core`
    and of dependencies, can be cancelled but do not count against the budget's time.
    """
    changed = {os.path.realpath(path): text for path, text in (overlay or {}).items()}
    return compile_lone(unit, budget, changed, progress or (lambda _: None))
