"""Decides which `.shared` declarations in inline PTX are the same array.

Each copy of a declaration in the emitted PTX is one array. LLVM makes copies when it inlines or unrolls, and
removes some when it merges equal code, so where a variable is declared more than once the compiler is asked.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from cuq_lsp.lower.ptx import Copy, NotModelled, Variable

_SEPARATE = 0


@dataclass(frozen=True)
class Use:
    """A declaration as one chain of calls reaches it."""

    variable: Variable
    in_braces: bool
    in_loop: bool
    # Ever coarser ways to tell it from others, each right if the compiler keeps that many copies.
    identities: tuple[Hashable, ...]


@dataclass
class SharedArrays:
    """An attempt takes every use for an array of its own, unless an earlier attempt learnt otherwise."""

    uses: dict[Variable, dict[Use, None]] = field(default_factory=lambda: defaultdict(dict))
    settled: dict[Variable, int] = field(default_factory=dict)  # which of the identities holds
    unsettled: dict[Variable, str] = field(default_factory=dict)  # why none is known to

    def array_of(self, use: Use) -> Hashable:
        self.uses[use.variable][use] = None
        return use.variable, use.identities[self.settled.get(use.variable, _SEPARATE)]

    def is_first(self, use: Use) -> bool:
        return next(iter(self.uses[use.variable])) == use

    def learn(self, emitted: Callable[[], list[Copy]]) -> bool:
        """True if the kernel has to be lowered again."""
        known = self.settled.keys() | self.unsettled.keys()
        opened = {
            each: [*uses] for each, uses in self.uses.items() if each not in known and _is_open([*uses])
        }
        self.uses.clear()
        for variable, uses in opened.items():
            try:
                self.settled[variable] = _identity(uses, [c for c in emitted() if c.variable == variable])
            except NotModelled as problem:
                self.unsettled[variable] = str(problem)
        return bool(opened)


def _is_open(uses: list[Use]) -> bool:
    """Outside braces, the copies of an unrolled loop would not assemble."""
    return len(uses) > 1 or (uses[0].in_loop and uses[0].in_braces)


def _identity(uses: list[Use], copies: list[Copy]) -> int:
    """The one that groups the uses as the copies group the chains of calls."""
    if not any(use.in_braces for use in uses) and len({copy.function for copy in copies}) < len(copies):
        raise NotModelled("a release build declares it twice in one function, which does not assemble")
    if len(copies) == 1:
        return len(uses[0].identities) - 1
    for level, identities in enumerate(zip(*(use.identities for use in uses), strict=True)):
        if sorted(Counter(identities).values()) == sorted(copy.paths for copy in copies):
            return level
    raise NotModelled(f"a release build has {len(copies)} copies of it")
