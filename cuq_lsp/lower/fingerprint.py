"""A hash of all the MIR that a kernel can reach, without positions, taken from the text alone."""

import hashlib
import re
from collections.abc import Iterator
from functools import cached_property

from cuq_lsp.mir.body import Body, parse_span
from cuq_lsp.mir.crate import Crate, allocations
from cuq_lsp.rust import Compiled, KernelSource

# A comment counts only for its scope, which says through which inlined calls a statement is reached.
_COMMENT = re.compile(r"; +// (?:in |return place in )?(scope \d+) at .*(?:\n +//.*)*|\) \{ +// at .*")
_POSITION = re.compile(r":\d+:\d+: \d+:\d+")
_IMPL = re.compile(r"<impl at (.*?:\d+:\d+: \d+:\d+)>")
_TRAIT = re.compile(r"\btrait\s+(\w+)")
_ALLOCATION = re.compile(r"\balloc\d+")
_SEPARATORS = {code: " " for code in range(128) if not (chr(code).isalnum() or chr(code) == "_")}


class Fingerprints:
    """An item is taken to reach every item whose name it mentions."""

    def __init__(self, compiled: Compiled, crate: Crate) -> None:
        self._compiled = compiled
        self._crate = crate
        self._names = crate.names()
        self._summaries: dict[Body, tuple[bytes, list[str]]] = {}

    def of(self, source: KernelSource) -> str:
        digest = self._shared.copy()
        digest.update(repr((source.mir_path, source.generics, source.instance)).encode())
        digest.update(self._reach(self._crate.named(source.mir_path)))
        return digest.hexdigest()

    @cached_property
    def _shared(self) -> "hashlib._Hash":
        """What any kernel may use without naming it: declarations, their constants, and callbacks."""
        compiled, crate = self._compiled, self._crate
        facts = (compiled.backend, compiled.dependencies_digest, compiled.index.declarations_digest())
        functions = {item.name for item in crate.items if item.kind == "fn"}
        unnamed = [
            item
            for item in crate.items
            if item.name.endswith("}")
            and item.kind == "const"
            and item.name.partition("::{")[0] not in functions
        ]
        return hashlib.sha256(repr(facts).encode() + self._reach([*unnamed, *self._callbacks()]))

    def _callbacks(self) -> Iterator[Body]:
        """The members of impls of other crates' traits, which code that is not printed here may call."""
        index = self._compiled.index
        own = {name for text in self._compiled.sources.values() for name in _TRAIT.findall(text)}
        for item in self._crate.items:
            place = _IMPL.search(item.name)
            span = parse_span(place[1]) if place else None
            header = index.impl_at(span) if span else None
            trait = header.trait.partition("<")[0].rpartition("::")[2] if header else ""
            if item.name.endswith("::drop") or (trait and trait not in own):
                yield item

    def _reach(self, roots: list[Body]) -> bytes:
        reached = dict.fromkeys(roots)
        pending = list(reached)
        while pending:
            for name in self._summary(pending.pop())[1]:
                new = [item for item in self._crate.under(name) if item not in reached]
                reached.update(dict.fromkeys(new))
                pending += new
        return b"".join(self._summary(item)[0] for item in reached)

    def _summary(self, item: Body) -> tuple[bytes, list[str]]:
        if item not in self._summaries:
            code, _, data = item.text.partition("\n}\n\nalloc")
            code = " ".join(filter(None, _COMMENT.split(code)))
            if data:  # allocations are numbered across the crate, so their contents stand in for them
                found = allocations(item)
                order = list(dict.fromkeys(_ALLOCATION.findall(code)))
                code = _ALLOCATION.sub(lambda name: repr((order.index(name[0]), found.get(name[0]))), code)
            if "<impl at " in code:
                code = _by_first_use(code)
            names = self._names.intersection(code.translate(_SEPARATORS).split())
            self._summaries[item] = hashlib.sha256(code.encode()).digest(), sorted(names)
        return self._summaries[item]


def _by_first_use(code: str) -> str:
    """Impls are told apart by their positions alone, so these are numbered rather than dropped."""
    numbers: dict[str, int] = {}
    return _POSITION.sub(lambda found: f"#{numbers.setdefault(found[0], len(numbers))}", code)
