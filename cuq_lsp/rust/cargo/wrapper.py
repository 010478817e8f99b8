"""Stands between cargo and rustc: adds our flags and records each call.

It runs as a script of its own, so it imports only the standard library. `RUSTFLAGS` would not do,
because it discards the flags in the project's `.cargo/config.toml`.
"""

import json
import os
import shlex
import subprocess
import sys
import zlib

SETTINGS_VARIABLE = "CUQ_WRAPPER"
STOP_FLAG = "--cuq-record-only"
RECORD_SUFFIX = ".call.json"
SCRIPT_SUFFIX = ".script"
AS_RELEASED = "unset CARGO_CFG_DEBUG_ASSERTIONS; PROFILE=release OPT_LEVEL=3 exec"
_DROPPED = ("--cap-lints", "--remap-path-prefix", "--sysroot", "-Zcodegen-backend", "-Cincremental")


def main(rustc: str, arguments: list[str]) -> int:
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    is_local = "--cap-lints" not in arguments  # cargo silences only published packages
    arguments = [_absolute(word) for word in _joined(arguments) if not word.startswith(_DROPPED)]
    if settings["device_flags"] and any(word.startswith("--target=") for word in arguments):
        arguments = [word for word in arguments if not word.startswith("-Ctarget-cpu=")]
        arguments += settings["device_flags"]
    options = dict(word.partition("=")[::2] for word in arguments)
    if STOP_FLAG in options:
        arguments.remove(STOP_FLAG)
        _record(settings["record"], arguments, settings["inherited"])
        return 1  # so cargo never takes this crate for up to date
    name = options.get("--crate-name", "")
    stem = os.path.join(options.get("--out-dir", ""), name + options.get("-Cextra-filename", ""))
    if "--target" in options and "-Cextra-filename" in options:
        _record(stem + RECORD_SUFFIX, arguments, settings["inherited"])
    if "--print" not in options:
        arguments += settings[_flags_key(options, settings["never_inlined"])]
    status = subprocess.call([rustc, *arguments], close_fds=False)
    if status == 0 and is_local and name.startswith("build_script_") and os.path.isfile(stem):
        _run_as_released(stem)
    return status


def checksum(value: str) -> int:
    return zlib.crc32(os.fsencode(value))


def _run_as_released(script: str) -> None:
    """Cargo records a check only in its `dev` profile, and a build script may choose code by the profile."""
    os.replace(script, script + SCRIPT_SUFFIX)
    with open(script, "wb") as stream:
        stream.write(os.fsencode(f"#!/bin/sh\n{AS_RELEASED} {shlex.quote(script + SCRIPT_SUFFIX)}\n"))
    os.chmod(script, 0o755)


def _flags_key(options: dict[str, str], never_inlined: list[str]) -> str:
    if "--target" not in options:
        return "host_flags"
    return "opaque_flags" if options.get("--crate-name") in never_inlined else "flags"


def _joined(arguments: list[str]) -> list[str]:
    """Makes one word of each option and its value."""
    joiners = dict.fromkeys(("-C", "-Z", "-L"), "")
    joiners |= dict.fromkeys(("--target", "--out-dir", "--crate-name", "--extern", "--cap-lints"), "=")
    joiners |= dict.fromkeys(("--remap-path-prefix", "--crate-type", "--sysroot"), "=")
    words = iter(arguments)
    return [word + joiners[word] + next(words, "") if word in joiners else word for word in words]


def _absolute(argument: str) -> str:
    return os.path.abspath(argument) if argument.endswith(".rs") and os.path.isfile(argument) else argument


def _record(path: str, arguments: list[str], inherited: dict[str, int]) -> None:
    """Keeps only the variables that cargo set: the user's own may hold secrets."""
    left_out = {SETTINGS_VARIABLE, "CARGO_MAKEFLAGS", "MAKEFLAGS"}
    variables = {
        name: value
        for name, value in os.environ.items()
        if name not in left_out and inherited.get(name) != checksum(value)
    }
    with open(path, "w", encoding="utf-8") as stream:
        json.dump({"arguments": arguments, "variables": variables, "folder": os.getcwd()}, stream)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
