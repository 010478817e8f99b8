"""Makes a worker misbehave at a known point, as a pass that never checks its budget would."""

import os

_SITECUSTOMIZE = """
import os, sys, time

def hoard():
    kept = [b"x" * (20 << 20) for _ in range(12)]
    time.sleep(600)

FAULTS = {
    "spins": lambda: sum(range(10**15)),  # one call, in which no other thread and no signal handler runs
    "sleeps": lambda: time.sleep(600),
    "hoards": hoard,
    "crashes": lambda: os.kill(os.getpid(), 9),
}

if "cuq_lsp.workers" in sys.orig_argv:
    from cuq_lsp.analysis import kernel_check

    def prepare(compiled, source, *rest, real=kernel_check.prepare):
        FAULTS.get(source.name, int)()
        return real(compiled, source, *rest)

    kernel_check.prepare = prepare
"""

_SLOW_THEORY = """
import os, sys, time

if "cuq_lsp.workers" in sys.orig_argv:
    from cuq_lsp.coq.workspace import Workspace

    def compiled(self, module, budget, real=Workspace._compiled):
        if not os.path.exists({signal!r}):
            self._progress("compiling the Coq module " + module.name)
        while not os.path.exists({signal!r}):
            budget.check()
            time.sleep(0.05)
        return real(self, module, budget)

    Workspace._compiled = compiled
"""

_SECOND_CHECK = """
import os, sys

if "cuq_lsp.workers" in sys.orig_argv:
    from cuq_lsp.checks import registry
    from cuq_lsp.report.findings import CheckName, Verdict

    class Second(registry.Check):
        name, codes = CheckName.BOUNDS, frozenset()
        quick_findings = staticmethod(lambda version: ())

        def run(self):
            if self._context.subject.source.name == "crashes":
                os.kill(os.getpid(), 9)
            self._context.builder.needs.append("grid.x <= 2")
            return Verdict.BOUNDED, "the test says so"

    registry.CHECKS = registry.CHECKS[0], Second
"""


def second_check(folder):
    """Those under which `bounds` has a fixed need, or kills its process in the kernel `crashes`."""
    return _customised(folder, _SECOND_CHECK)


def faulty_workers(folder):
    """The environment variables that bring this about."""
    return _customised(folder, _SITECUSTOMIZE)


def slow_theory(folder, signal):
    """Those under which Coq's theory takes until the file `signal` exists to build."""
    return _customised(folder, _SLOW_THEORY.format(signal=str(signal)))


def _customised(folder, code):
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])}
