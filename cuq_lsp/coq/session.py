"""A warm `coqtop` that loads one file after another and forgets each."""

import itertools
import os
import queue
import re
import signal
import subprocess
import threading
from dataclasses import dataclass
from typing import IO

import psutil

from cuq_lsp.base import process
from cuq_lsp.base.budget import Budget, Cancelled, OutOfTime
from cuq_lsp.coq.program import CoqUnavailable, environment
from cuq_lsp.coq.sources import ROOT
from cuq_lsp.coq.workspace import Workspace

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 2.0
_PROMPT = re.compile(r"<prompt>\w+ < (\d+) \|[^|]*\| \d+ < </prompt>")
_MARKUP = re.compile(rf"{_PROMPT.pattern}|</?(?:infomsg|warning)>")
# Coq undoes a failed `Load` first, and then cannot print an error that names the job's own constants.
_UNPRINTABLE = "<in exception printer>"
_NO_ANSWER = re.compile(r"User interrupt|Out of memory|Stack overflow|Anomaly|System error|Can't find file")


@dataclass(frozen=True)
class Reply:
    loaded: bool
    printed: str


class Session:
    def __init__(self, workspace: Workspace, max_bytes: int) -> None:
        self._folder = workspace.folder
        self._max_bytes = max_bytes
        self._serials = itertools.count()
        self._base = 1
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        command = [*workspace.coq.toplevel, "-q", "-emacs", "-Q", ".", ROOT]
        self._child = process.start(command, cwd=self._folder, env=environment(), stderr=subprocess.STDOUT)
        threading.Thread(target=_drain, args=(self._child.stdout, self._chunks), daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def resident_bytes(self) -> int:
        try:
            return int(psutil.Process(self._child.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def load(self, text: str, budget: Budget, *, keep: bool = False) -> Reply:
        """Loads all of `text` or none of it. Unless `keep`, the next job sees nothing of it."""
        try:
            return self._load(text, budget, keep)
        except (Cancelled, OutOfTime):
            self._interrupt()
            raise
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        process.stop(self._child)

    def _load(self, text: str, budget: Budget, keep: bool) -> Reply:
        # The mark exists only if everything before it was accepted. As it is new each time, neither
        # an error message nor the late answer to an interrupted job can pass for success.
        mark = f"job_{next(self._serials)}_loaded"
        (self._folder / "job.v").write_text(f"{text}\nDefinition {mark} := tt.\n", "utf-8")
        self._send(f'BackTo {self._base}.\nLoad "./job.v".\nCheck {mark}.\n')
        output = self._read_past(mark, budget)
        prompts = list(_PROMPT.finditer(output))
        printed = _MARKUP.sub("", output[: prompts[-2].start()]).strip()
        loaded = re.search(rf"{mark}\s+: (\w+\.)*unit", output[prompts[-2].end() :]) is not None
        if not loaded and _UNPRINTABLE in printed:
            return Reply(False, "a proof does not check")
        if not loaded and (trouble := _NO_ANSWER.search(printed)):
            raise CoqUnavailable(f"Coq gave up: {trouble[0].lower()}")
        if loaded and keep:
            self._base = int(prompts[-2][1])
        return Reply(loaded, printed)

    def _interrupt(self) -> None:
        """Keeps the process if it answers soon. An interrupt may swallow a command or add a prompt."""
        grace = Budget(_GRACE_SECONDS)
        try:
            self._child.send_signal(signal.SIGINT)
            while not self._answers_within(0.1):
                grace.check()
                self._child.send_signal(signal.SIGINT)
        except (OutOfTime, CoqUnavailable, OSError, ValueError):
            self.close()

    def _answers_within(self, seconds: float) -> bool:
        mark = f"ping_{next(self._serials)}_sent"
        self._send(f"Check {mark}.\n")
        try:
            return "User interrupt" not in self._read_past(mark, Budget(seconds)).partition(mark)[2]
        except OutOfTime:
            return False

    def _send(self, commands: str) -> None:
        assert self._child.stdin is not None
        self._child.stdin.write(commands.encode())
        self._child.stdin.flush()

    def _read_past(self, mark: str, budget: Budget) -> str:
        """All that Coq prints up to the prompt that follows the mark."""
        output = b""
        while b"</prompt>" not in output.partition(mark.encode())[2]:
            budget.check()
            try:
                chunk = self._chunks.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if self.resident_bytes() > self._max_bytes:
                    raise CoqUnavailable(f"Coq needed more than {self._max_bytes >> 20} MB") from None
                continue
            if not chunk:
                raise CoqUnavailable("Coq stopped unexpectedly")
            output += chunk
        return output.decode("utf-8", "replace")


def _drain(pipe: IO[bytes], chunks: "queue.SimpleQueue[bytes]") -> None:
    """Ends with an empty chunk. A thread, because Windows cannot wait on a pipe with a time limit."""
    try:
        with open(os.dup(pipe.fileno()), "rb", buffering=0) as own:
            while chunk := own.read(1 << 16):
                chunks.put(chunk)
    except (OSError, ValueError):
        pass
    chunks.put(b"")
