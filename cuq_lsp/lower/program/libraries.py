"""The MIR and declarations of `core` and dependencies, printed when first needed and kept between saves."""

import functools
from collections.abc import Callable, Hashable

from cuq_lsp.base.budget import Budget
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.mir.crate import Crate
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.index import SourceIndex

CORE = "core"
_KEPT_DEPENDENCIES = 6
_LARGEST_SOURCE = 8 << 20

_core_crate = functools.lru_cache(maxsize=512)(Crate)
_dependencies: dict[Hashable, Crate] = {}


class Libraries:
    """Printing happens once and takes a while, so the clock of `budget` stands still for it."""

    def __init__(self, compiled: Compiled) -> None:
        self.budget = Budget()
        self._compiled = compiled
        self._seen: dict[str, Crate | None] = {}
        self._sources: dict[str, SourceIndex | None] = {}

    def crate(self, home: str, item: str) -> Crate | None:
        """Has at least the items of this name, unless `home` is not a crate whose MIR can be had."""
        if home == CORE:
            try:
                return _core_crate(self._printed(self._compiled.core_mir, item) or "")
            except OSError as error:
                raise Unmodelled(f"a call into `core`, whose MIR cannot be read ({error})") from error
        if home not in self._seen:
            self._seen[home] = self._dependency(home)
        return self._seen[home]

    def declarations(self, crate: str) -> SourceIndex | None:
        if crate not in self._sources:
            text = self._printed(self._compiled.dependency_source, crate)
            readable = text and len(text) <= _LARGEST_SOURCE
            self._sources[crate] = SourceIndex({f"{crate}/lib.rs": text}) if text and readable else None
        return self._sources[crate]

    def _dependency(self, name: str) -> Crate | None:
        key = (self._compiled.unit, self._compiled.dependencies_digest, name)
        crate = _dependencies.pop(key, None)
        if crate is None and (text := self._printed(self._compiled.dependency_mir, name)):
            crate = Crate(text)
        if crate is not None:
            _dependencies[key] = crate
        if len(_dependencies) > _KEPT_DEPENDENCIES:
            del _dependencies[next(iter(_dependencies))]
        return crate

    def _printed(self, printer: Callable[[str, Budget], str | None], name: str) -> str | None:
        left = self.budget.remaining()
        text = printer(name, self.budget)
        if left - self.budget.remaining() > 1:
            self.budget = Budget(left, self.budget.cancelled)
        return text
