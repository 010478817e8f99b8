"""The MIR of the crate, of `core` and of dependencies. Libraries are printed when first needed."""

import functools

from cuq_lsp.base.budget import Budget
from cuq_lsp.lower.errors import CannotLower, Unmodelled
from cuq_lsp.mir.crate import Crate
from cuq_lsp.mir.types import LOCAL
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.compiler import compile_dependency
from cuq_lsp.rust.core_mir import core_items

CORE = "core"
_STANDARD = frozenset({CORE, "alloc"})

_core_crate = functools.lru_cache(maxsize=512)(Crate)
_dependency_crate = functools.lru_cache(maxsize=6)(Crate)


class Libraries:
    def __init__(self, compiled: Compiled) -> None:
        self.budget = Budget()
        self.local = Crate(compiled.mir)
        self._compiled = compiled
        self._dependencies: dict[str, Crate | None] = {}

    def crate(self, name: str, item: str) -> Crate | None:
        """Has at least the items that are called `item`. None if the crate's MIR cannot be had."""
        if name == LOCAL:
            return self.local
        if name == CORE:
            try:
                return _core_crate(core_items(self._compiled, item, self.budget))
            except OSError as error:
                raise Unmodelled(f"a call into `core`, whose MIR cannot be read ({error})") from error
        if name not in self._dependencies:
            text = name in self._compiled.crates and compile_dependency(self._compiled, name, self.budget)
            self._dependencies[name] = _dependency_crate(text) if text else None
        return self._dependencies[name]

    def dependencies_of(self, name: str) -> frozenset[str]:
        """The crates that a path in this one's MIR may start with."""
        if name == LOCAL:
            return self._unambiguous
        dependency = self._compiled.crates.get(name)
        return _STANDARD | dependency.uses if dependency else frozenset()

    def may_reexport(self, name: str) -> bool:
        """Whether a path that starts with this crate may name an item of another."""
        return name != LOCAL and bool(self.dependencies_of(name) - _STANDARD)

    @functools.cached_property
    def _unambiguous(self) -> frozenset[str]:
        """MIR prints a path into a module and a path into a crate of that name alike."""
        compiled, known = self._compiled, _STANDARD | self._compiled.crates.keys()
        modules = {item.name.partition("::")[0] for item in self.local.items if "::" in item.name}
        modules |= compiled.index.root_items("mod_item") - ({CORE} if compiled.index.is_no_std else set())
        for name in sorted(modules & {*known, "std"}):
            is_direct = name in (CORE, "std") or (name in compiled.crates and compiled.crates[name].is_direct)
            if is_direct or compiled.ir.debug.mentions_crate(name):
                raise CannotLower(f"its crate has a module named `{name}`, like a crate that it uses")
        return known - modules
