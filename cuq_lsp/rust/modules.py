"""The files of a crate, found by following its `mod` declarations."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cuq_lsp.base.contents import file_digests
from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import normalise, read_source
from cuq_lsp.rust.model import BuildFailed
from cuq_lsp.rust.syntax import parse

if TYPE_CHECKING:
    from cuq_lsp.rust.declarations import Function
    from cuq_lsp.rust.outline import Outline

MAX_FILE_BYTES = 8 << 20
_UTF16_BOM = "\ufffd\ufffd"  # as it reads in UTF-8
_KERNEL_ABI = re.compile(r'\bextern\s*"(?:ptx|gpu)-kernel"')
_KERNEL_MARK = re.compile(rf"{_KERNEL_ABI.pattern}|#\[(?:cfg_attr[^\]]*,\s*)?[\w:]*\bkernel\b")
_ABI_FEATURE = re.compile(r"\babi_(?:ptx|gpu_kernel)\b")
_INCLUDE = re.compile(r'\binclude!\s*[(\[{]\s*"([^"]+)"')

_Candidate = tuple[Path, bool, Span | None]  # a file, whether its modules lie beside it, and what names it


@dataclass(frozen=True)
class ModuleFile:
    text: str
    declaration: Span | None  # the `mod` item or `include!` that leads to it
    name: str  # as the compiler finds it, which may be through a link


def crate_sources(root: Path, overlay: Mapping[str, str]) -> dict[str, str]:
    """The text of every file that the crate may include, whatever its `cfg`. The root comes first."""
    return texts(crate_files(root, overlay))


def texts(files: Mapping[str, ModuleFile]) -> dict[str, str]:
    return {path: file.text for path, file in files.items()}


def link_digests(files: Mapping[str, ModuleFile]) -> dict[str, str]:
    """A link that is pointed elsewhere changes the crate, and none of its files."""
    return file_digests(file.name for path, file in files.items() if file.name != path)


def crate_files(root: Path, overlay: Mapping[str, str]) -> dict[str, ModuleFile]:
    files: dict[str, ModuleFile] = {}
    pending: list[_Candidate] = [(root, True, None)]
    while pending:
        path, owns_folder, declaration = pending.pop(0)
        real = os.path.realpath(path)
        if real not in files and (real in overlay or os.path.isfile(real)):
            files[real] = ModuleFile(source_text(real, overlay), declaration, os.path.abspath(path))
            pending += _module_files(path, real, files[real].text, owns_folder)
    return files


def marks_kernel(sources: Mapping[str, str], *, by_attribute: bool = True) -> bool:
    """Many crates that have nothing to do with CUDA have an attribute named `kernel`."""
    # The text is searched, since the parser loses a kernel inside a macro or next to a syntax error.
    mark = _KERNEL_MARK if by_attribute else _KERNEL_ABI
    return any(
        parse(path, text).is_code(len(text[: found.start()].encode("utf-8", "replace")))
        for path, text in sources.items()
        for found in mark.finditer(text)
    )


def generic_kernels(sources: Mapping[str, str]) -> list["Function"]:
    """Their instances are compiled in each crate that launches one."""
    marked = (_outline(path, text) for path, text in sources.items() if _KERNEL_MARK.search(text))
    return [each for found in marked for each in found.functions if each.is_marked_kernel and each.generics]


def enables_kernel_abi(path: str, text: str) -> bool:
    """Whether a crate's root turns on the feature that stock kernels need."""
    return _ABI_FEATURE.search(text) is not None and any(
        each.name == "feature" and _ABI_FEATURE.search(each.arguments)
        for each in _outline(path, text).crate_attributes
    )


def is_no_std(path: str, text: str) -> bool:
    return "no_std" in text and _outline(path, text).no_std


def macros_mark_kernel(path: str, text: str) -> bool:
    """Whether a `macro_rules!` has a kernel's mark, even if what follows it is not yet a function."""
    if "macro_rules" not in text or not _KERNEL_MARK.search(text):
        return False
    return any(map(_KERNEL_MARK.search, _outline(path, text).macros.values()))


def source_text(path: str, overlay: Mapping[str, str]) -> str:
    if path in overlay:
        return normalise(overlay[path])
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES:
            raise BuildFailed(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        text = read_source(path)
    except OSError as error:
        raise BuildFailed(f"cannot read {path}: {error.strerror}") from error
    if text.startswith(_UTF16_BOM):  # else it would pass for a file without kernels
        raise BuildFailed(f"{path} is not saved as UTF-8, which Rust needs")
    return text


def _outline(path: str, text: str) -> "Outline":
    from cuq_lsp.rust.outline import outline  # most files are found and told apart by their text alone

    return outline(path, text)


def _module_files(path: Path, real: str, text: str, owns_folder: bool) -> Iterator[_Candidate]:
    for included in _INCLUDE.finditer(text):
        line = text.count("\n", 0, included.end()) + 1
        column = included.end() - text.rfind("\n", 0, included.end())
        yield path.parent / included[1], True, Span(real, line, column, line, column)
    if not re.search(r"\bmod\s+[\w#]+\s*;", text):
        return
    children = path.parent if owns_folder else path.with_suffix("")
    for module in _outline(real, text).modules:
        folder = children.joinpath(*module.scope)
        for attribute in module.attributes:
            if attribute.name == "path":
                yield (
                    (folder if module.scope else path.parent) / attribute.arguments.strip('"'),
                    True,
                    module.span,
                )
        yield folder / f"{module.name}.rs", False, module.span
        yield folder / module.name / "mod.rs", True, module.span
