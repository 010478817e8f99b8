"""What one kernel's launch and inputs are taken to meet, each with the words that show it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby

from cuq_lsp.assume.comments import Complaint
from cuq_lsp.assume.elements import EveryElement
from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.evaluate import evaluate
from cuq_lsp.kernel.expr import BLOCK, GRID, Binary, Const, Expr, Op, Param, Special
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Arrangement, Initially
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.report.findings import Assumption

Requirement = Expr | Initially | EveryElement | Arrangement


@dataclass(frozen=True)
class Size:
    value: int
    reason: str
    span: Span | None = None
    inferred: bool = False
    rival: int = 0  # a larger value that the kernel may be meant for


@dataclass
class Preconditions:
    """Sources are consulted in order of precedence, so the first word on a size stands."""

    sizes: dict[Special, Size] = field(default_factory=dict)
    requires: list[Expr] = field(default_factory=list)
    limits: list[Expr] = field(default_factory=list)  # upper bounds, which leave a size open
    initially: list[Initially] = field(default_factory=list)
    elements: list[EveryElement] = field(default_factory=list)
    arrangements: list[Arrangement] = field(default_factory=list)
    shown: list[Assumption] = field(default_factory=list)  # all but the sizes
    sources: list[tuple[Expr, Assumption]] = field(default_factory=list)  # of `requires` and `limits`
    complaints: list[Complaint] = field(default_factory=list)
    is_cooperative: bool = False  # all blocks are resident together
    declares_cluster: bool = False  # in a comment
    is_dependent: bool = False  # it may start before the previous grid ends
    ready: set[str] = field(default_factory=set)  # the names of the buffers which that grid does not write
    names_constants: bool = False  # so these depend on text outside the kernel and its comments

    def pin(self, axis: Special, size: Size) -> None:
        self.sizes.setdefault(axis, size)

    def declare_cooperative(self, reason: str, span: Span | None = None) -> None:
        if not self.is_cooperative:
            self.is_cooperative = True
            self.shown.append(Assumption("a cooperative launch", reason, span))

    def require(self, requirements: Iterable[Requirement], shown: Assumption) -> None:
        for requirement in list(requirements):
            if isinstance(requirement, Initially):
                self.initially.append(requirement)
            elif isinstance(requirement, EveryElement):
                self.elements.append(requirement)
            elif isinstance(requirement, Arrangement):
                self.arrangements.append(requirement)
            else:
                self.requires.append(requirement)
                self.sources.append((requirement, shown))
        self.shown.append(shown)

    @property
    def conditions(self) -> list[Expr]:
        """Every required expression, with those about elements."""
        return [*self.requires, *(each.condition for each in self.elements)]

    def limit(self, condition: Expr, shown: Assumption) -> None:
        self.limits.append(condition)
        self.sources.append((condition, shown))
        self.shown.append(shown)

    def allows(self, axis: Special, value: int) -> bool:
        """Whether the limits leave room for this size, with the sizes still open taken as 1."""
        sizes: dict[Expr, int] = {**{other: size.value for other, size in self.sizes.items()}, axis: value}
        return all(evaluate(limit, lambda leaf: sizes.get(leaf, 1)) for limit in self.limits)

    def is_open(self, axis: Special) -> bool:
        """Whether nothing has been said about a size."""
        return axis not in self.sizes and all(axis not in subexpressions(expr) for expr in self.requires)

    def is_unsettled(self, axis: Special) -> bool:
        """Whether it is open but for limits shared with other values, as in `out.len() >= block.x`."""
        said = (expr for expr in self.requires if axis in subexpressions(expr))
        return axis not in self.sizes and all(_is_shared_limit(expr, axis) for expr in said)

    @property
    def block(self) -> tuple[int, int, int]:
        """0 for a size that is not fixed."""
        x, y, z = (self.sizes[axis].value if axis in self.sizes else 0 for axis in BLOCK)
        return x, y, z

    @property
    def guessed(self) -> dict[Special, int]:
        """The sizes above 1 that are only inferred. The search takes them for declared ones."""
        return {axis: size.value for axis, size in self.sizes.items() if size.inferred and size.value > 1}

    def loosened(self, at_most: Mapping[Special, int]) -> "Preconditions":
        """With these sizes bounded rather than fixed."""
        sizes = {axis: size for axis, size in self.sizes.items() if axis not in at_most}
        limits = [Binary(Op.LE, axis, Const(most)) for axis, most in at_most.items()]
        return replace(self, sizes=sizes, limits=[*self.limits, *limits])

    def imposed_on(self, lowered: Lowered) -> Lowered:
        pinned = [
            Binary(Op.EQ, axis, Const(self.sizes[axis].value)) for axis in BLOCK + GRID if axis in self.sizes
        ]
        kernel = lowered.kernel
        requires = tuple(dict.fromkeys((*pinned, *kernel.requires, *self.requires, *self.limits)))
        initially, arrangements = (
            tuple(dict.fromkeys(self.initially)),
            tuple(dict.fromkeys(self.arrangements)),
        )
        kernel = replace(kernel, requires=requires, initially=initially, arrangements=arrangements)
        return replace(lowered, kernel=kernel)

    def assumptions(self) -> tuple[Assumption, ...]:
        pinned = [axis for axis in BLOCK + GRID if axis in self.sizes]
        sizes = [
            Assumption(self._describe(list(axes)), reason, span)
            for (reason, span), axes in groupby(pinned, lambda a: (self.sizes[a].reason, self.sizes[a].span))
        ]
        return (*sizes, *self.shown)

    def launch(self) -> str:
        """In brief, but allowing no more than the list does: "any 2-D grid, block = 256"."""
        free = set(BLOCK + GRID).difference(self.sizes)
        texts = dict.fromkeys(
            shown.text for expr, shown in self.sources if not free.isdisjoint(subexpressions(expr))
        )
        where = f", where {' and '.join(texts)}" if texts else ""
        return ", ".join(self._summarise(axes) for axes in (GRID, BLOCK)) + where

    def _summarise(self, axes: tuple[Special, ...]) -> str:
        values = [self.sizes[axis].value if axis in self.sizes else None for axis in axes]
        free = values.count(None)
        if free and all(value == 1 for value in values[free:]):
            return f"any {noun(axes[0])}" if free == len(axes) else f"any {free}-D {noun(axes[0])}"
        return f"{noun(axes[0])} = {extent_text(values)}"

    def _describe(self, axes: list[Special]) -> str:
        flat = [axis for axis in BLOCK + GRID if axis.axis > 0]
        if axes == flat and all(self.sizes[axis].value == 1 for axis in flat):
            return "a 1-D launch"
        parts = []
        for name, grouped in groupby(axes, noun):
            group = list(grouped)
            if len(group) == len(BLOCK):
                parts.append(f"{name} = {extent_text([self.sizes[axis].value for axis in group])}")
            else:
                parts += [f"{axis_name(axis)} = {self.sizes[axis].value}" for axis in group]
        return ", ".join(parts)


def _is_shared_limit(condition: Expr, axis: Special) -> bool:
    own = BLOCK if axis in BLOCK else GRID
    others = (
        part for part in subexpressions(condition) if isinstance(part, Param | Special) and part not in own
    )
    return isinstance(condition, Binary) and condition.op in (Op.LT, Op.LE) and any(others)


def noun(axis: Special) -> str:
    return "block" if axis in BLOCK else "grid"


def axis_name(axis: Special) -> str:
    return f"{noun(axis)}.{'xyz'[axis.axis]}"


def extent_text(extent: Iterable[int | None]) -> str:
    """As comments spell it: "256", "(16, 16)"."""
    values = ["any" if value is None else str(value) for value in extent]
    while len(values) > 1 and values[-1] == "1":
        values.pop()
    return values[0] if len(values) == 1 else f"({', '.join(values)})"
