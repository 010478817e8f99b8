"""Keeps the cache of cargo builds within its size limit, and finds damage in it."""

import contextlib
import os
import re
import shutil
import time
import tomllib
from collections import defaultdict
from pathlib import Path

from cuq_lsp.base.folders import cache_folder

LOCK_FILE = "Cargo.lock"
MAX_BUILD_BYTES = 4 << 30
_IN_USE_SECONDS = 3600  # another process may be building with anything this recent
_STEP_HASH = re.compile(r"[0-9a-f]{16}(?![0-9a-f])")
_STEP_FOLDERS = ("deps", "build", ".fingerprint")


def trim_builds() -> None:
    """Deletes the steps that were used longest ago. Cargo repeats one that is needed again."""
    steps = [(*_usage(paths), paths) for paths in _steps()]
    excess = sum(size for _, size, _ in steps) - MAX_BUILD_BYTES
    for used, size, paths in sorted(steps):
        if excess <= 0 or used > time.time() - _IN_USE_SECONDS:
            return
        excess -= size
        for path in paths:
            if os.path.isdir(path):
                shutil.rmtree(path, ignore_errors=True)
            else:
                Path(path).unlink(missing_ok=True)


def damaged_lock_files() -> list[Path]:
    return list(filter(is_damaged_lock_file, cache_folder("cargo", "units").glob(f"*/{LOCK_FILE}")))


def is_damaged_lock_file(path: Path) -> bool:
    try:
        packages = tomllib.loads(path.read_text("utf-8")).get("package", [])
    except FileNotFoundError:
        return False
    except ValueError:
        return True
    return not all({"name", "version"} <= package.keys() for package in packages)


def _steps() -> list[list[str]]:
    """Cargo puts one hash in the names of all the files of a step. A unit's folder has one too."""
    targets = cache_folder("cargo", "targets")
    profiles = [*targets.glob("*/debug"), *targets.glob("*/*/debug")]
    folders = [(profile, profile / name) for profile in profiles for name in _STEP_FOLDERS]
    steps = defaultdict(list)
    for profile, folder in (*folders, (targets, cache_folder("cargo", "units"))):
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                steps[profile, *_STEP_HASH.findall(name)[-1:]].append(os.path.join(folder, name))
    return list(steps.values())


def _usage(paths: list[str]) -> tuple[float, int]:
    """When the files were last used, and their bytes."""
    inner = (
        os.path.join(folder, name) for path in paths for folder, _, names in os.walk(path) for name in names
    )
    used, size = 0.0, 0
    for file in (*paths, *inner):
        with contextlib.suppress(OSError):
            status = os.lstat(file)
            used, size = max(used, status.st_mtime), size + status.st_size
    return used, size
