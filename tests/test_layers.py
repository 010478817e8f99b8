"""Imports go one way: between packages as the architecture page lists them, and between modules."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
ORDER = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/internals/architecture.md").read_text(), re.MULTILINE)


def imported(path):
    """Also inside functions and under `TYPE_CHECKING`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which these tests cannot follow"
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


def test_no_module_lies_on_an_import_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "cuq_lsp").rglob("*.py")
    }
    imports = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imported(path)}
        for module, path in modules.items()
    }
    TopologicalSorter(imports).prepare()  # raises a CycleError that lists the circle
