"""The theory's source files and what each requires."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

from cuq_lsp.base.graphs import reachable

ROOT = "Cuq"

_REQUIRE = re.compile(r"(?:\bFrom\s+(\S+)\s+)?\bRequire\s+(?:(?:Import|Export)\s+)?([\w.\s]+?)\.(?=\s|$)")


@dataclass(frozen=True)
class Module:
    name: str  # below the root, as in "Kernel.Syntax"
    text: str
    requires: tuple[str, ...]

    @property
    def path(self) -> Path:
        return Path(*self.name.split(".")).with_suffix(".v")


def theory_folder() -> Path:
    """Inside the package when it came from a wheel, else at the top of the checkout."""
    packaged = Path(__file__).with_name("theory")
    return packaged if packaged.is_dir() else Path(__file__).parents[2] / "coq"


class Sources:
    """A snapshot of one folder of `.v` files."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = (folder or theory_folder()).resolve()
        self._texts = {
            ".".join(path.relative_to(self.folder).with_suffix("").parts): path.read_text("utf-8")
            for path in sorted(self.folder.rglob("*.v"))
        }
        self._modules: dict[str, Module] = {}

    @property
    def names(self) -> list[str]:
        return list(self._texts)

    def module(self, name: str) -> Module:
        if name not in self._texts:
            raise FileNotFoundError(f"{self.folder} has no module {name}")
        if name not in self._modules:
            text = self._texts[name]
            self._modules[name] = Module(name, text, self.required_by(text))
        return self._modules[name]

    def closure(self, names: Iterable[str]) -> list[Module]:
        """These modules and all that they require, each after its requirements."""
        required = reachable(sorted(names), lambda name: self.module(name).requires)
        graph = {name: self.module(name).requires for name in required}
        return [self.module(name) for name in TopologicalSorter(graph).static_order()]

    def required_by(self, text: str) -> tuple[str, ...]:
        """The modules of the theory that a text names in `From Cuq Require` or `Require Cuq.`."""
        found = (
            name
            for prefix, suffixes in _REQUIRE.findall(without_comments(text))
            for suffix in suffixes.split()
            for name in self._matching(prefix, suffix)
        )
        return tuple(sorted(set(found)))

    def _matching(self, prefix: str, suffix: str) -> Iterator[str]:
        exact = f"{prefix}.{suffix}".removeprefix(".").removeprefix(f"{ROOT}.")
        if exact in self._texts:
            yield exact
        elif prefix:
            for name in self._texts:
                if f"{ROOT}.{name}".startswith(f"{prefix}.") and name.endswith(f".{suffix}"):
                    yield name


def without_comments(text: str) -> str:
    kept, depth = [], 0
    for piece in re.split(r"(\(\*|\*\))", text):
        if piece == "(*":
            depth += 1
        elif piece == "*)" and depth:
            depth -= 1
        elif not depth:
            kept.append(piece)
    return " ".join(kept)
