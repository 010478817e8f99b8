"""Flow-insensitive data dependence. Each user says what its values are and what each is computed from."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from cuq_lsp.base.graphs import reachable

_Value = TypeVar("_Value", bound=Hashable)


class Dependences(Generic[_Value]):
    def __init__(self) -> None:
        self._sources: dict[_Value, set[_Value]] = defaultdict(set)
        self._users: dict[_Value, set[_Value]] = defaultdict(set)

    def add(self, value: _Value, sources: Iterable[_Value]) -> None:
        for source in sources:
            self._sources[value].add(source)
            self._users[source].add(value)

    def sources(self, value: _Value) -> set[_Value]:
        """What it is computed from directly."""
        return self._sources.get(value, set())

    def behind(self, values: Iterable[_Value]) -> set[_Value]:
        """These, and everything that they are computed from."""
        return set(reachable(values, self.sources))

    def ahead(self, values: Iterable[_Value]) -> set[_Value]:
        """These, and everything that is computed from them."""
        return set(reachable(values, lambda value: self._users.get(value, ())))
