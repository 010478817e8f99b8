"""The MIR of `core` itself, for the calls that rustc's inliner leaves. It is printed once, into the cache."""

import functools
import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.locks import locked
from cuq_lsp.base.text import digest, write_atomically
from cuq_lsp.rust import flags
from cuq_lsp.rust.compiled import Compiled
from cuq_lsp.rust.model import BuildFailed, CompileError
from cuq_lsp.rust.rustc import run_rustc
from cuq_lsp.rust.shadow import shadow_tree
from cuq_lsp.rust.sysroot import edition_of, library_source
from cuq_lsp.rust.toolchain import Toolchain

_ITEM = re.compile(r"\n\n(?=// MIR FOR CTFE|fn |const |static |[^\s/][^\n]*::\{constant#\d+\}: )")
_NAME = re.compile(
    r"(?:fn |const |static )?(\w+)::(?:<impl at .*?:\d+>::|[^:(\n]+::)*?"
    r"([\w#]+)(?=[(:](?!:)|::[{]|::promoted\[)"
)
_OF_NO_USE = ("core_simd", "core_arch", "fmt", "net", "error", "task", "future", "unicode")


def core_items(compiled: Compiled, name: str, budget: Budget, retry: bool = True) -> str:
    """The items whose last written name is this one, without spans; empty if there is no source."""
    archive = core_archive(compiled.toolchain, budget, on_host=compiled.ir.target != flags.NVPTX)
    if archive is None:
        return ""
    try:
        return _read(archive, name)
    except KeyError:
        return ""
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error):
        if not retry:
            raise OSError(f"{archive} is damaged") from None
        _open.cache_clear()
        archive.unlink(missing_ok=True)
        return core_items(compiled, name, budget, retry=False)


def core_archive(toolchain: Toolchain, budget: Budget, on_host: bool = False) -> Path | None:
    """The first call takes some seconds, which can be cancelled but do not count against the budget."""
    building = flags.AS_DISTRIBUTED if on_host else (f"--target={flags.NVPTX}", *flags.EVERY_CRATE)
    printing = (*building, *flags.PRINT_LIBRARY, "-Zmir-include-spans=off")
    folder = cache_folder("sysroot", f"{toolchain.identity}-mir-{digest(repr(printing))[:8]}")
    archive, source = folder / "items.zip", library_source(toolchain)
    if not archive.exists() and source is not None:
        with budget.off_the_clock() as set_up, locked(folder, set_up):
            if not archive.exists():
                write_atomically(archive, _pack(_print(toolchain, source, printing, set_up)))
    return archive if archive.exists() else None


def _print(toolchain: Toolchain, source: Path, printing: Sequence[str], budget: Budget) -> str:
    command: list[str | Path] = [toolchain.rustc, source / "core/src/lib.rs", "--crate-name=core"]
    command += [
        "--crate-type=lib",
        f"--edition={edition_of(source)}",
        "-Zforce-unstable-if-unmarked",
        *printing,
    ]
    try:
        with shadow_tree({}, source) as shadow:
            return run_rustc(command, budget, source, toolchain.environment(), shadow).text
    except (CompileError, BuildFailed) as error:
        raise OSError(f"cannot print `core` from {source}: {error}") from error


def _pack(text: str) -> bytes:
    by_name = defaultdict(list)
    for item in _ITEM.split(text):
        if (header := _NAME.match(item)) and header[1] not in _OF_NO_USE:
            by_name[header[2].removeprefix("r#").partition("#")[0]].append(item)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, items in by_name.items():
            archive.writestr(
                name, "\n\n".join([*items, ""]).replace(";\n", "; // in scope 0 at no-location\n")
            )
    return content.getvalue()


@functools.lru_cache(maxsize=256)
def _read(archive: Path, name: str) -> str:
    return _open(archive).read(name).decode()


@functools.cache
def _open(archive: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(archive.read_bytes()))
