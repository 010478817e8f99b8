"""Compiles once more when the cause of a failure may be damage to the cache."""

import re
from collections.abc import Callable
from typing import TypeVar

from cuq_lsp.rust.model import BuildFailed, CompileError, Unit
from cuq_lsp.rust.sysroot import damaged_sysroots, discard_sysroot
from cuq_lsp.rust.toolchain import find_toolchain

_T = TypeVar("_T")
_SIGN_OF_DAMAGE = re.compile(
    r"metadata files|newer version of crate|can.t find crate|extern location|dlopen|internal compiler error"
    r"|rustc failed|rustc was killed|could not compile"
)


def recovering(unit: Unit, attempt: Callable[[], _T]) -> _T:
    try:
        return attempt()
    except (CompileError, BuildFailed) as error:
        if not _SIGN_OF_DAMAGE.search(str(error)):
            raise
        damaged = damaged_sysroots(find_toolchain(unit.package_folder))
        if not damaged and unit.cargo is None:
            raise
    for sysroot in damaged:
        discard_sysroot(sysroot)
    if unit.cargo:
        from cuq_lsp.rust.cargo.build import build_for

        build_for(unit).forget_plan()
    return attempt()
