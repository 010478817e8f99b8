"""The conditions that an author may have had in mind for two accesses, as comments would state them."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from cuq_lsp.assume.condition_text import Unstatable, condition_text
from cuq_lsp.assume.elements import EveryElement, integer_shape, is_written
from cuq_lsp.assume.path_conditions import constant_term, guarded_statements, linear_terms
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.dataflow import BufferValue, DataFlow, operand_inputs
from cuq_lsp.kernel.expr import Binary, Expr, Op, Param
from cuq_lsp.kernel.naming import field_path
from cuq_lsp.kernel.origin import BufferOrigin, Lowered
from cuq_lsp.kernel.program import Arranged, Launch, Space
from cuq_lsp.kernel.stmt import Access, Load, MemoryStmt
from cuq_lsp.kernel.walk import by_site
from cuq_lsp.search.launches.requirements import holds, values_of


@dataclass(frozen=True)
class Clause:
    text: str  # as it follows `requires`
    breach: str  # what a launch that breaks it has, in words
    condition: Expr | None = None  # over arguments and sizes; None if it is about elements
    is_doubtful: bool = False  # only a proof speaks for it

    def is_broken_by(self, launch: Launch) -> bool:
        return self.condition is not None and not holds(self.condition, values_of(launch))


def stride_clauses(lowered: Lowered, sites: Collection[int], budget: Budget) -> Iterator[Clause]:
    with budget.off_the_clock():  # as `load_prover` does
        from cuq_lsp.prove.strides import stride_conditions

    lengths = {Param(index) for index, name in enumerate(lowered.param_names) if name.endswith(".len()")}
    tables = {buffer for buffer, origin in _inputs(lowered) if integer_shape(origin.shape)}
    for need, is_doubtful in stride_conditions(lowered.kernel, sites, lengths, tables, budget):
        with suppress(Unstatable):
            if need.elements_of is None:
                yield _on_arguments(need.condition, lowered, is_doubtful)
            else:
                yield from _on_elements(EveryElement(need.elements_of, need.condition), lowered)


def _on_arguments(condition: Expr, lowered: Lowered, is_doubtful: bool) -> Clause:
    text, denial = condition_text(condition, lowered, greater_first=True), _denial(condition)
    breach = (
        f"`{condition_text(denial, lowered, greater_first=True)}`"
        if denial
        else f"arguments that break `{text}`"
    )
    return Clause(text, breach, condition, is_doubtful)


def _on_elements(required: EveryElement, lowered: Lowered) -> Iterator[Clause]:
    text = condition_text(required, lowered)
    yield Clause(text, f"an element that breaks `{text}`")
    yield from _not_negative(lowered.buffer_origins[required.buffer])


def _not_negative(origin: BufferOrigin) -> Iterator[Clause]:
    if (shape := integer_shape(origin.shape)) and shape.signed:
        yield Clause(f"{origin.name}[..] >= 0", f"a negative element of `{origin.name}`")


def _inputs(lowered: Lowered) -> Iterator[tuple[int, BufferOrigin]]:
    for buffer, origin in enumerate(lowered.buffer_origins):
        if lowered.kernel.buffers[buffer].space is Space.GLOBAL and not is_written(lowered.kernel, buffer):
            yield buffer, origin


def element_clauses(lowered: Lowered, sites: Collection[int]) -> Iterator[Clause]:
    """For each buffer that the addresses come from: sorted if neighbours bound a range, else distinct."""
    kernel, statements = lowered.kernel, by_site(lowered.kernel.body)
    accesses = (statements[site] for site in sites)
    offsets = [each.access.offset for each in accesses if isinstance(each, MemoryStmt)]
    sources = DataFlow(kernel.body, operand_inputs).behind(*offsets)
    stated = {each.elements.buffer for each in kernel.arrangements}
    loads = [each.stmt for each in guarded_statements(kernel.body) if isinstance(each.stmt, Load)]
    for buffer, origin in _inputs(lowered):
        if buffer in stated or BufferValue(buffer) not in sources:
            continue
        reads = [load.access for load in loads if load.access.buffer == buffer]
        if integer_shape(origin.shape):
            how = Arranged.SORTED if _reads_neighbours(reads) else Arranged.DISTINCT
            yield _arranged(how, origin.name)
            yield from _not_negative(origin) if how is Arranged.SORTED else ()
        elif origin.indexed:
            used = (load.access for load in loads if load.access in reads and load.target in sources)
            for path in dict.fromkeys(
                field_path(origin, constant_term(each.offset), each.width) for each in used
            ):
                yield _arranged(Arranged.DISTINCT, f"{origin.name}[..]{path}")


def _arranged(how: Arranged, elements: str) -> Clause:
    fault = "a repeated element in" if how is Arranged.DISTINCT else "a decrease in"
    return Clause(f"{how.value}({elements})", f"{fault} `{elements}`")


def _reads_neighbours(reads: list[Access]) -> bool:
    """As `p[row]` and `p[row + 1]` do, unlike `p[2 * i]` and `p[2 * i + 1]`."""
    for one, other in combinations(reads, 2):
        terms, others = (next(linear_terms(each.offset)) for each in (one, other))
        if (
            terms == others
            and abs(constant_term(one.offset) - constant_term(other.offset)) == one.width in terms.values()
        ):
            return True
    return False


def _denial(condition: Expr) -> Expr | None:
    match condition:
        case Binary(Op.LE | Op.LT as op, low, high):
            return Binary(Op.LT if op is Op.LE else Op.LE, high, low)
        case Binary(Op.EQ, Binary(Op.MOD) as remainder, zero):
            return Binary(Op.NE, remainder, zero)
    return None
