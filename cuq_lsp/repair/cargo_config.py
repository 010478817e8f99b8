"""Adds a compiler flag to a project's `.cargo/config.toml`, where a build would really use it."""

import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from cuq_lsp.base.alignment import Alignment
from cuq_lsp.base.text import read_source
from cuq_lsp.repair.source.patch import Patch
from cuq_lsp.rust import Dialect, Unit
from cuq_lsp.rust.flags import NVPTX

_Table = MutableMapping[str, Any]
_OVERRIDING_VARIABLES = ("RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS")


def rustflag_patch(unit: Unit, flag: str) -> Patch:
    """Empty without such a file. Rust-CUDA's builder overrides the file from the environment."""
    is_overridden = unit.dialect is not Dialect.STOCK or any(map(os.getenv, _OVERRIDING_VARIABLES))
    if unit.cargo is None or is_overridden:
        return Patch()
    paths = _configurations(unit.cargo.manifest.parent)
    if not paths or not paths[0].is_relative_to(unit.cargo.workspace):
        return Patch()
    texts = [read_source(path) for path in paths]
    documents = [tomlkit.parse(text) for text in texts]
    table = _table_for_flags(documents)
    if table is None:
        return Patch()
    flags = table.setdefault("rustflags", [])
    if isinstance(flags, str):
        table["rustflags"] = f"{flags} {flag}".lstrip()
    else:
        flags.append(flag)
    return Patch(tuple(Alignment(texts[0], documents[0].as_string()).edits(str(paths[0]))))


def _configurations(folder: Path) -> list[Path]:
    """Nearest first. Cargo reads `config` in preference to `config.toml`."""
    home = Path(os.getenv("CARGO_HOME") or Path.home() / ".cargo")
    places = dict.fromkeys([*(each / ".cargo" for each in (folder, *folder.parents)), home])
    found = (
        [file for name in ("config", "config.toml") if (file := place / name).is_file()] for place in places
    )
    return [files[0].resolve() for files in found if files]


def _table_for_flags(documents: list[tomlkit.TOMLDocument]) -> _Table | None:
    """In the first file. Cargo reads `build.rustflags` only if no `target` table that applies has flags."""
    own: _Table = documents[0]
    targets = {
        name for each in documents for name, table in each.get("target", {}).items() if "rustflags" in table
    }
    if NVPTX in targets or not any("rustflags" in each.get("build", {}) for each in documents):
        table: _Table = own.setdefault("target", tomlkit.table(is_super_table=True)).setdefault(NVPTX, {})
        return table
    may_be_shadowed = any(name.startswith("cfg(") for name in targets)
    return None if may_be_shadowed else own.setdefault("build", {})
