"""Reads the Makefile rules in which rustc lists the files and variables that it read."""

import os
from dataclasses import dataclass
from pathlib import Path

_VARIABLE = "# env-dep:"


@dataclass(frozen=True)
class DepInfo:
    files: list[str]  # as rustc names them
    variables: list[str]


def parse_dep_info(text: str) -> DepInfo:
    """Each file has an empty rule of its own."""
    lines = text.splitlines()
    return DepInfo(
        [line[:-1].replace("\\ ", " ") for line in lines if line.endswith(":") and line[0] != "#"],
        [line.removeprefix(_VARIABLE).partition("=")[0] for line in lines if line.startswith(_VARIABLE)],
    )


def both_names(path: str | Path) -> set[str]:
    """As written and with links resolved: the file changes with its link and with the link's target."""
    return {os.path.abspath(path), os.path.realpath(path)}
