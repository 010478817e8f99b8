"""The files on which a unit's report depends, for those who watch them."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cuq_lsp.base.contents import file_digests
from cuq_lsp.base.text import digest, read_source
from cuq_lsp.rust import Compiled, CompileError, Unit
from cuq_lsp.rust.discovery import likely_inputs
from cuq_lsp.rust.toolchain import selecting_files

_MISSING_FILE = re.compile(r"""couldn't read `(.+?)`|create file "(.+?)" or "(.+?)\"""")


def source_digests(compiled: Compiled) -> dict[str, str]:
    """Of the texts that a finding or a fix may point into."""
    configuration = [file for file in compiled.inputs if Path(file).parent.name == ".cargo"]
    texts = {file: digest(text) for file, text in compiled.sources.items()}
    return digests_on_disk(compiled.unit, configuration) | texts


def digests_on_disk(unit: Unit, files: Iterable[str]) -> dict[str, str]:
    found = {}
    for file in {*files, *([str(unit.cargo.manifest)] if unit.cargo else [])}:
        with suppress(OSError):
            found[file] = digest(read_source(file))
    return found


def other_inputs(compiled: Compiled) -> dict[str, str]:
    return _worth_watching(compiled.unit, compiled.inputs)


def unwatched_inputs(compiled: Compiled, watched: Mapping[str, str]) -> dict[str, str]:
    """The names in a sysroot's `lib` tell its compiler's build, and those beside it what a pin can select."""
    toolchain = compiled.toolchain
    tools = file_digests([toolchain.rustc, toolchain.sysroot / "lib", toolchain.sysroot.parent])
    return tools | {file: seen for file, seen in compiled.inputs.items() if file not in watched}


def inputs_of_failure(unit: Unit, error: Exception, started: int) -> dict[str, str]:
    """A compiler that fails lists no files, but it names the one that it missed."""
    output = error.output if isinstance(error, CompileError) else ""
    missing = [
        os.path.abspath(unit.folder / name)
        for names in _MISSING_FILE.findall(output)
        for name in names
        if name
    ]
    return _worth_watching(unit, file_digests(likely_inputs(unit), started)) | file_digests(missing, started)


def _worth_watching(unit: Unit, inputs: Mapping[str, str]) -> dict[str, str]:
    """Cargo also looks for files in every folder above the project. A new one there shows on a save."""
    kept = {file: seen for file, seen in inputs.items() if seen or Path(file).is_relative_to(unit.folder)}
    return kept | file_digests(selecting_files(unit.package_folder))
