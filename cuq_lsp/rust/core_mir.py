"""The MIR of `core` itself, for the calls that rustc's inliner leaves. It is printed once, into the cache."""

import functools
import io
import re
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.process import run
from cuq_lsp.base.text import digest, write_atomically
from cuq_lsp.rust import flags
from cuq_lsp.rust.locks import locked
from cuq_lsp.rust.sysroot import edition_of, library_source
from cuq_lsp.rust.toolchain import Toolchain

_BUILD_SECONDS = 900
_FLAGS = (*flags.EVERY_CRATE, *(flag for flag in flags.PRINT_MIR if "include-spans" not in flag))
_ITEM = re.compile(r"\n\n(?=// MIR FOR CTFE|fn |const |static |[^\s/][^\n]*::\{constant#\d+\}: )")
_NAME = re.compile(
    r"(?:fn |const |static )?(\w+)::(?:<impl at .*?:\d+>::|[^:(\n]+::)*?"
    r"([\w#]+)(?=[(:](?!:)|::[{]|::promoted\[)"
)
_OF_NO_USE = ("core_simd", "core_arch", "fmt", "net", "error", "task", "future", "unicode")


def core_items(toolchain: Toolchain, name: str, budget: Budget, retry: bool = True) -> str:
    """The printed items whose last written name is this one; empty without the library's source.

    They have no spans, and their paths start with `core` as they would in any other crate.
    """
    archive = core_archive(toolchain, budget)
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
        return core_items(toolchain, name, budget, retry=False)


def core_archive(toolchain: Toolchain, budget: Budget) -> Path | None:
    """The first call takes some seconds, which can be cancelled but do not count against the budget."""
    folder = cache_folder("sysroot", f"{toolchain.identity}-mir-{digest(repr(_FLAGS))[:8]}")
    archive, source = folder / "items.zip", library_source(toolchain)
    if not archive.exists() and source is not None:
        patience = Budget(_BUILD_SECONDS, budget.cancelled)
        with locked(folder, patience):
            if not archive.exists():
                write_atomically(archive, _pack(_print(toolchain, source, patience)))
    return archive if archive.exists() else None


def _print(toolchain: Toolchain, source: Path, budget: Budget) -> str:
    command: list[str | Path] = [
        toolchain.rustc,
        source / "core/src/lib.rs",
        "--crate-name=core",
        "--crate-type=lib",
    ]
    command += [
        f"--edition={edition_of(source)}",
        f"--target={flags.NVPTX}",
        "-Zforce-unstable-if-unmarked",
        *_FLAGS,
    ]
    printed = run(command, budget, env=toolchain.environment())
    if printed.status != 0:
        raise OSError(f"cannot print `core` from {source}: {printed.stderr.strip()[:300]}")
    return printed.stdout


def _pack(text: str) -> bytes:
    by_name, modules = defaultdict(list), set()
    for item in _ITEM.split(text):
        if header := _NAME.match(item):
            modules.add(header[1])
            if header[1] not in _OF_NO_USE:
                by_name[header[2].partition("#")[0]].append(item)
    before_module = re.compile(rf"[ (<&\[{{@!*\n](?=(?:{'|'.join(sorted(modules))})::)")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, items in by_name.items():
            qualified = before_module.sub(lambda found: found[0] + "core::", "\n" + "\n\n".join(items) + "\n")
            archive.writestr(name, qualified[1:].replace(";\n", "; // in scope 0 at no-location\n"))
    return content.getvalue()


@functools.lru_cache(maxsize=256)
def _read(archive: Path, name: str) -> str:
    return _open(archive).read(name).decode()


@functools.cache
def _open(archive: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(archive.read_bytes()))
