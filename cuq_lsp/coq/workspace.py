"""A private folder that holds the compiled theory for one Coq process.

Modules are copied in from the cache, so pruning or deleting entries never disturbs a running Coq.
"""

import hashlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path

import psutil

from cuq_lsp.base import process
from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.coq import store
from cuq_lsp.coq.program import Coq, CoqUnavailable, environment
from cuq_lsp.coq.sources import ROOT, Module, Sources

Progress = Callable[[str], None]

# Each takes about 350 MB.
_COMPILERS = min(os.cpu_count() or 1, 3)


class DoesNotCompile(CoqUnavailable):
    """Carries what the compiler printed."""


class Workspace:
    def __init__(
        self, coq: Coq, sources: Sources, progress: Progress, echo: Progress = lambda printed: None
    ) -> None:
        """`progress` hears of each module that has to be compiled, and `echo` what Coq says of it."""
        self.coq = coq
        self.sources = sources
        self.folder = _fresh_folder()
        self.close = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self._progress = progress
        self._echo = echo
        self._digests: dict[str, bytes] = {}
        # Coq lists the folders of its load path once, when it starts.
        for name in sources.names:
            self.folder.joinpath(*name.split(".")[:-1]).mkdir(parents=True, exist_ok=True)

    def intact(self) -> bool:
        """False once the cache, with this folder in it, has been deleted."""
        return self.folder.is_dir()

    def install(self, names: Iterable[str], budget: Budget) -> None:
        """Makes these modules loadable, compiling those that the cache lacks."""
        absent = [module for module in self.sources.closure(names) if module.name not in self._digests]
        order = TopologicalSorter(
            {module.name: set(module.requires) - set(self._digests) for module in absent}
        )
        order.prepare()
        with ThreadPoolExecutor(_COMPILERS) as pool:
            running: set[Future[str]] = set()
            while order.is_active():
                running |= {pool.submit(self._install_one, name, budget) for name in order.get_ready()}
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                order.done(*(future.result() for future in finished))

    def compile(self, path: Path, text: str, budget: Budget) -> str:
        """Compiles `text` at a path inside the folder, and returns what Coq printed."""
        (self.folder / path).write_text(text, "utf-8")
        command = [*self.coq.compiler, "-q", "-noglob", "-Q", ".", ROOT, path.as_posix()]
        done = process.run(command, budget, cwd=self.folder, env=environment())
        if done.status != 0:
            raise DoesNotCompile(f"Coq did not compile {path}:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def _install_one(self, name: str, budget: Budget) -> str:
        module = self.sources.module(name)
        compiled = self._compiled(module, budget)
        (self.folder / module.path).with_suffix(".vo").write_bytes(compiled)
        self._digests[name] = hashlib.sha256(compiled).digest()
        return name

    def _compiled(self, module: Module, budget: Budget) -> bytes:
        key = self._key(module)
        if cached := store.fetch(key):
            return cached
        self._progress(f"compiling the Coq module {module.name}")  # here, or in the process that has the lock
        with store.building(key, budget):
            if cached := store.fetch(key):
                return cached
            if printed := self.compile(module.path, module.text, budget):
                self._echo(printed)
            compiled = (self.folder / module.path).with_suffix(".vo").read_bytes()
            store.keep(key, compiled)
        return compiled

    def _key(self, module: Module) -> str:
        key = hashlib.sha256(f"{self.coq.identity}\0{module.name}\0{module.text}\0".encode())
        for name in module.requires:
            key.update(self._digests[name])
        return key.hexdigest()[:32]


def _fresh_folder() -> Path:
    """Also clears away the folders of processes that were killed."""
    parent = cache_folder("coq", "work")
    for folder in parent.iterdir():
        owner = folder.name.partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=parent))
