"""Says in one line why cargo failed."""

from pathlib import Path

from cuq_lsp.base.process import Finished
from cuq_lsp.rust.model import BuildFailed, CompileError


def cargo_failure(finished: Finished, workspace: Path) -> CompileError | BuildFailed:
    if finished.status < 0:
        return BuildFailed(f"cargo was killed by signal {-finished.status}")
    if '"level":"error"' in finished.stdout:
        from cuq_lsp.rust.rustc import first_error  # reading manifests does without the compiler

        error = first_error(finished.stdout, workspace)
        if (
            isinstance(error, CompileError)
            and error.span
            and not Path(error.span.file).is_relative_to(workspace)
        ):
            return BuildFailed(f"a dependency does not compile: {error.span.file}:{error.span.line}: {error}")
        return error
    report = finished.stderr[max(finished.stderr.find("error"), 0) :]
    lines = [line.strip() for line in report.split("\n") if line.strip()] or ["it gave no reason"]
    # The first line says which step failed, and the reason follows the last marker.
    causes = [lines[i + 1] for i, line in enumerate(lines[:-1]) if line in ("Caused by:", "--- stderr")]
    places = [line.removeprefix("--> ") for line in lines[1:2] if line.startswith("-->")]
    return BuildFailed(": ".join(["cargo failed", *places, lines[0].removeprefix("error: "), *causes[-1:]]))
