"""Runs jobs in one warm Coq, which it starts, feeds with modules and replaces as needed."""

import threading
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.base.process import ToolMissing
from cuq_lsp.coq.program import CoqUnavailable, find_coq
from cuq_lsp.coq.session import Reply, Session
from cuq_lsp.coq.sources import ROOT, Sources
from cuq_lsp.coq.workspace import Progress, Workspace

HEADER = """\
From Coq Require Import ZArith List.
From Cuq Require Import Kernel.Safety.
Import ListNotations.
Open Scope Z_scope.
"""

_BUILD_SECONDS = 1800
_NOTICEABLE_SECONDS = 0.5
# OCaml seldom returns memory, so a Coq that one large job has swollen is replaced.
_IDLE_BYTES = 450 << 20
# Each job leaves about 130 KB behind.
_JOBS_IN_ONE_SESSION = 100


class Runner:
    def __init__(self, program: str | None, progress: Progress, max_bytes: int) -> None:
        self._program = program
        self._progress = progress
        self._max_bytes = max_bytes
        self._lock = threading.RLock()
        self._workspace: Workspace | None = None
        self._session: Session | None = None
        self._required: set[str] = set()
        self._jobs = 0
        self._builds: deque[tuple[float, float]] = deque(maxlen=16)

    def run(self, modules: Iterable[str], text: str, budget: Budget) -> Reply:
        """Loads `text` after `HEADER`. Compiling the theory, for any job, is not charged to the budget."""
        with self._lock:
            try:
                self._install(modules := sorted(modules), Budget(_BUILD_SECONDS, budget.cancelled))
                excused = sum(max(0.0, end - max(start, budget.started)) for start, end in self._builds)
                return self._run(modules, text, replace(budget, seconds=budget.seconds + excused))
            except OutOfTime as error:
                raise CoqUnavailable("Coq ran out of time") from error
            except (OSError, ToolMissing) as error:
                self.close()
                raise CoqUnavailable(f"Coq could not run: {error}") from error

    def close(self) -> None:
        with self._lock:
            if self._session is not None:
                self._session.close()
            if self._workspace is not None:
                self._workspace.close()
            self._session = self._workspace = None

    def _install(self, modules: list[str], budget: Budget) -> None:
        budget.check()
        if self._workspace is not None and not self._workspace.intact():
            self.close()
        if self._workspace is None:
            self._workspace = Workspace(find_coq(self._program), Sources(), self._progress)
        self._workspace.install(["Kernel.Safety", *modules], budget)
        if time.monotonic() - budget.started > _NOTICEABLE_SECONDS:
            self._builds.append((budget.started, time.monotonic()))

    def _run(self, modules: list[str], text: str, budget: Budget) -> Reply:
        session = self._live_session()
        if missing := [name for name in ["Kernel.Safety", *modules] if name not in self._required]:
            header = "" if self._required else HEADER
            reply = session.load(f"{header}From {ROOT} Require {' '.join(missing)}.", budget, keep=True)
            if not reply.loaded:
                self.close()
                raise CoqUnavailable(f"Coq could not load its theory: {reply.printed}")
            self._required.update(missing)
        reply = session.load(text, budget)
        self._jobs += 1
        if self._jobs >= _JOBS_IN_ONE_SESSION or session.resident_bytes() > _IDLE_BYTES:
            session.close()
        return reply

    def _live_session(self) -> Session:
        assert self._workspace is not None
        if self._session is not None and not self._session.alive:
            self._session.close()
            self._session = None
        if self._session is None:
            self._session = Session(self._workspace, self._max_bytes)
            self._required, self._jobs = set(), 0
        return self._session
