"""Runs jobs in one warm Coq, which it starts, feeds with modules and replaces as needed."""

import threading
from collections.abc import Iterable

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

    def run(self, modules: Iterable[str], text: str, budget: Budget) -> Reply:
        """Loads `text` after `HEADER`. Compiling and loading the theory is not charged to the budget."""
        with self._lock:
            try:
                with budget.off_the_clock() as set_up:
                    session = self._session_with(["Kernel.Safety", *sorted(modules)], set_up)
                return self._run(session, text, budget)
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

    def _session_with(self, modules: list[str], budget: Budget) -> Session:
        budget.check()
        if self._workspace is not None and not self._workspace.intact():
            self.close()
        if self._workspace is None:
            self._workspace = Workspace(find_coq(self._program), Sources(), self._progress)
        self._workspace.install(modules, budget)
        session = self._live_session(self._workspace)
        if missing := [name for name in modules if name not in self._required]:
            header = "" if self._required else HEADER
            reply = session.load(f"{header}From {ROOT} Require {' '.join(missing)}.", budget, keep=True)
            if not reply.loaded:
                self.close()
                raise CoqUnavailable(f"Coq could not load its theory: {reply.printed}")
            self._required.update(missing)
        return session

    def _run(self, session: Session, text: str, budget: Budget) -> Reply:
        reply = session.load(text, budget)
        self._jobs += 1
        if self._jobs >= _JOBS_IN_ONE_SESSION or session.resident_bytes() > _IDLE_BYTES:
            session.close()
        return reply

    def _live_session(self, workspace: Workspace) -> Session:
        if self._session is not None and not self._session.alive:
            self._session.close()
            self._session = None
        if self._session is None:
            self._session = Session(workspace, self._max_bytes)
            self._required, self._jobs = set(), 0
        return self._session
