"""The keys of `[package.metadata.cuq]`. A wrong one stops the check, which would otherwise be another one."""

import difflib
import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from cuq_lsp.report.findings import CheckName
from cuq_lsp.rust.model import BuildFailed

FEATURE_KEYS = ("features", "all-features", "no-default-features")
CPU = re.compile(r"(?:sm|compute)_(\d+)[a-z]?")


def _is_flag(value: object) -> bool:
    return isinstance(value, bool)


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not _is_flag(value) and 0 < value < math.inf


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_checks(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(name in tuple(CheckName) for name in value)


_KEYS: dict[str, tuple[Callable[[object], object], str]] = {
    "features": (_is_names, 'a list of strings, such as ["shared-memory"]'),
    "all-features": (_is_flag, "true or false, without quotes"),
    "no-default-features": (_is_flag, "true or false, without quotes"),
    "target-cpu": (lambda value: CPU.fullmatch(str(value)), 'a string such as "sm_80"'),
    "checks": (_is_checks, f"a list of one or more of {json.dumps(list(CheckName))}"),
    "time-limit": (_is_amount, "a finite number of seconds above 0"),
    "memory-limit": (_is_amount, "a finite number of megabytes above 0"),
}


def check_settings(settings: Mapping[str, object], manifest: Path) -> None:
    if problems := list(filter(None, (_problem(key, value) for key, value in settings.items()))):
        raise BuildFailed(f"`metadata.cuq` of {manifest} or its workspace: {'; '.join(problems)}")


def _problem(key: str, value: object) -> str | None:
    if key == "cuq":
        return "it must be a table of settings, with exactly that name"
    if key not in _KEYS:
        (nearest,) = difflib.get_close_matches(key.lower(), _KEYS, n=1, cutoff=0)
        return f"there is no setting `{key}`, and the nearest is `{nearest}`"
    accepts, expected = _KEYS[key]
    # Cargo reports `inf` and `nan` as null.
    given = "" if value is None else f", not {json.dumps(value, ensure_ascii=False)}"
    return None if accepts(value) else f"`{key}` must be {expected}{given}"
