"""Data flows one way between packages, in the order that the architecture page lists them."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
ORDER = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/internals/architecture.md").read_text(), re.MULTILINE)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_every_package_is_listed():
    assert sorted(ORDER) == sorted(path.parent.name for path in (ROOT / "cuq_lsp").glob("*/__init__.py"))


def test_a_package_imports_only_from_those_above_it():
    upward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for position, package in enumerate(ORDER)
        for path in (ROOT / "cuq_lsp" / package).rglob("*.py")
        for name in imported(path)
        if name.startswith(tuple(f"cuq_lsp.{later}." for later in ORDER[position + 1 :]))
        or (name.startswith(("pygls", "lsprotocol")) and package != "server")
    ]
    assert upward == []
