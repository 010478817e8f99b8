"""The files of a crate, found by following its `mod` declarations."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cuq_lsp.base.text import normalise, read_source
from cuq_lsp.rust.model import BuildFailed
from cuq_lsp.rust.outline import outline

MAX_FILE_BYTES = 8 << 20
_KERNEL_ABI = re.compile(r'\bextern\s*"(?:ptx|gpu)-kernel"')
_KERNEL_MARK = re.compile(rf"{_KERNEL_ABI.pattern}|#\[(?:\w+::)*kernel\]")
_INCLUDE = re.compile(r'\binclude!\s*[(\[{]\s*"([^"]+)"')


def crate_sources(root: Path, overlay: Mapping[str, str]) -> dict[str, str]:
    """The text of every file that the crate may include, whatever its `cfg`. The root comes first."""
    sources: dict[str, str] = {}
    pending = [(root, True)]
    while pending:
        path, owns_folder = pending.pop(0)
        real = os.path.realpath(path)
        if real not in sources and (real in overlay or os.path.isfile(real)):
            sources[real] = source_text(real, overlay)
            pending += _module_files(path, real, sources[real], owns_folder)
    return sources


def marks_kernel(sources: Mapping[str, str], *, by_attribute: bool = True) -> bool:
    """Many crates that have nothing to do with CUDA have an attribute named `kernel`."""
    mark = "kernel" if by_attribute else '-kernel"'
    functions = (
        each for path, text in sources.items() if mark in text for each in outline(path, text).functions
    )
    return any(each.is_marked_kernel and (by_attribute or each.abi) for each in functions) or any(
        macros_mark_kernel(path, text, by_attribute=by_attribute) for path, text in sources.items()
    )


def macros_mark_kernel(path: str, text: str, *, by_attribute: bool = True) -> bool:
    """Whether a `macro_rules!` has a kernel's mark, even if what follows it is not yet a function."""
    mark = _KERNEL_MARK if by_attribute else _KERNEL_ABI
    if "macro_rules" not in text or not mark.search(text):
        return False
    return any(map(mark.search, outline(path, text).macros.values()))


def source_text(path: str, overlay: Mapping[str, str]) -> str:
    if path in overlay:
        return normalise(overlay[path])
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise BuildFailed(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return read_source(path)
    except OSError as error:
        raise BuildFailed(f"cannot read {path}: {error.strerror}") from error


def _module_files(path: Path, real: str, text: str, owns_folder: bool) -> Iterator[tuple[Path, bool]]:
    for included in _INCLUDE.findall(text):
        yield path.parent / included, True
    if not re.search(r"\bmod\s+[\w#]+\s*;", text):
        return
    children = path.parent if owns_folder else path.with_suffix("")
    for module in outline(real, text).modules:
        folder = children.joinpath(*module.scope)
        for attribute in module.attributes:
            if attribute.name == "path":
                yield (folder if module.scope else path.parent) / attribute.arguments.strip('"'), True
        yield folder / f"{module.name}.rs", False
        yield folder / module.name / "mod.rs", True
