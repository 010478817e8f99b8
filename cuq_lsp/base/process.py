"""Child processes that obey a budget and never outlive us. Nothing goes through a shell."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.clock import thread_clock

_POLL_SECONDS = 0.02
_PAUSE_FOR_A_BYTE = 1e-8


class ToolMissing(Exception):
    """A program or component is absent. The message says how to get it."""


@dataclass(frozen=True)
class Finished:
    status: int  # negative if a signal ended it
    stdout: str
    stderr: str


def run(
    command: Sequence[str | Path],
    budget: Budget,
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> Finished:
    """Runs to the end. If the budget raises, the child and its descendants are killed first."""
    with _running(command, cwd=cwd, env=env) as child:
        feed: bytes | None = stdin.encode()
        pause = _POLL_SECONDS
        while True:
            budget.check()
            try:
                out, err = child.communicate(feed, timeout=pause)
            except subprocess.TimeoutExpired as so_far:
                # Each timeout copies all the output so far, so they must grow rarer as it grows.
                feed, pause = None, _POLL_SECONDS + len(so_far.output or b"") * _PAUSE_FOR_A_BYTE
            else:
                return Finished(child.returncode, _decode(out), _decode(err))


def run_watching(
    command: Sequence[str | Path],
    budget: Budget,
    on_line: Callable[[str], None],
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Like `run`, and passes on each line of standard error as it arrives."""
    with _running(command, cwd=cwd, env=env) as child:
        lines_seen = 0
        while True:
            budget.check()
            try:
                out, err = child.communicate(timeout=5 * _POLL_SECONDS)
            except subprocess.TimeoutExpired as so_far:
                lines = _decode(so_far.stderr or b"").split("\n")[:-1]
                for line in lines[lines_seen:]:
                    on_line(line)
                lines_seen = len(lines)
            else:
                for line in _decode(err).split("\n")[lines_seen:]:
                    on_line(line)
                return Finished(child.returncode, _decode(out), _decode(err))


def start(
    command: Sequence[str | Path],
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    stderr: int | None = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    """Starts a long-lived child with pipes, in a process group of its own. End it with `stop`.

    Its processor time counts as the calling thread's.
    """
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise ToolMissing(f"cannot run {command[0]}: {error.strerror}") from error
    _reaper.tell(f"+{child.pid}")
    thread_clock().follow(child.pid)
    return child


def stop(child: subprocess.Popen[bytes]) -> None:
    """Kills the child and its descendants if it still runs, and closes its pipes."""
    if child.returncode is None:
        _kill_tree(child.pid)
    child.wait()
    _reaper.tell(f"-{child.pid}")
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe is not None:
            with contextlib.suppress(OSError):
                pipe.close()


@contextlib.contextmanager
def _running(
    command: Sequence[str | Path], cwd: str | Path | None, env: Mapping[str, str] | None
) -> Iterator[subprocess.Popen[bytes]]:
    child = start(command, cwd=cwd, env=env)
    try:
        yield child
    finally:
        stop(child)


def _kill_tree(pid: int) -> None:
    import psutil

    with contextlib.suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            parent = psutil.Process(pid)
            for process in [*parent.children(recursive=True), parent]:
                process.kill()
        else:
            os.killpg(pid, signal.SIGKILL)


def _decode(output: bytes) -> str:
    return output.decode("utf-8", "replace")


_REAPER_PROGRAM = """
import os, sys
groups = set()
for line in sys.stdin:
    (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
for group in groups:
    try:
        getattr(os, "killpg", os.kill)(group, 9)
    except OSError:
        pass
"""


class _Reaper:
    """A small process that kills our children when its pipe closes, which happens however we die.

    Linux's parent-death signal would miss grandchildren, such as the compilers that cargo starts.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def tell(self, change: str) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _REAPER_PROGRAM],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            assert self._process.stdin is not None
            self._process.stdin.write(f"{change}\n".encode())

    def leave_to_parent(self) -> None:
        """A forked copy of us must not hold the parent's pipe open."""
        if self._process is not None and self._process.stdin is not None:
            self._process.stdin.close()
        self._lock = threading.Lock()
        self._process = None


_reaper = _Reaper()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reaper.leave_to_parent)
