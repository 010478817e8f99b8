"""`python -m cuq_lsp.coq [FILE.v ...]` compiles the theory, or these files against it, through the cache."""

import argparse
import functools
import shutil
import sys
from pathlib import Path

from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.coq.program import CoqUnavailable, find_coq
from cuq_lsp.coq.sources import Sources
from cuq_lsp.coq.workspace import Workspace


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cuq_lsp.coq", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="modules of the theory, or files that use it")
    parser.add_argument("--seconds", type=float, default=1800, help="give up after this long")
    parser.add_argument("--into", type=Path, help="copy the compiled modules here, for `-Q FOLDER Cuq`")
    options = parser.parse_args()
    try:
        say = functools.partial(print, flush=True)
        workspace = Workspace(find_coq(), Sources(), say, say)
        _build(workspace, options.files, Budget(options.seconds))
    except (CoqUnavailable, OutOfTime, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    if options.into:
        others = shutil.ignore_patterns("*.v", "*.vo[sk]", ".*")
        shutil.copytree(workspace.folder, options.into, ignore=others, dirs_exist_ok=True)
    return 0


def _build(workspace: Workspace, files: list[Path], budget: Budget) -> None:
    sources = workspace.sources
    if not files:
        workspace.install(sources.names, budget)
    for file in (file.resolve(strict=True) for file in files):
        if file.is_relative_to(sources.folder):
            workspace.install([".".join(file.relative_to(sources.folder).with_suffix("").parts)], budget)
        else:
            text = file.read_text("utf-8")
            workspace.install(sources.required_by(text), budget)
            print(workspace.compile(Path(file.name), text, budget), end="")


if __name__ == "__main__":
    sys.exit(main())
