"""The conditions that an author may have had in mind for two accesses, as comments would state them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

from cuq_lsp.assume.condition_text import Unstatable, condition_text
from cuq_lsp.assume.elements import integer_shape, is_written
from cuq_lsp.assume.path_conditions import constant_term, guarded_statements, linear_terms
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.dataflow import BufferValue, DataFlow, operand_inputs
from cuq_lsp.kernel.expr import Binary, Const, Expr, Op
from cuq_lsp.kernel.naming import field_path
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Arranged, Launch, Space
from cuq_lsp.kernel.stmt import Access, Load, MemoryStmt
from cuq_lsp.kernel.walk import by_site
from cuq_lsp.search.launches.requirements import holds, values_of


@dataclass(frozen=True)
class Clause:
    text: str  # as it follows `requires`
    breach: str  # what a launch that breaks it has, in words
    condition: Expr | None = None  # over arguments and sizes; None if it is about elements

    def is_broken_by(self, launch: Launch) -> bool:
        return self.condition is not None and not holds(self.condition, values_of(launch))


def stride_clauses(lowered: Lowered, sites: Collection[int], budget: Budget) -> Iterator[Clause]:
    with budget.off_the_clock():  # as `load_prover` does
        from cuq_lsp.prove.strides import stride_conditions

    for condition in stride_conditions(lowered.kernel, sites, budget):
        try:
            text, breach = (
                condition_text(each, lowered, greater_first=True) for each in (condition, _denial(condition))
            )
        except Unstatable:
            continue
        yield Clause(text, f"`{breach}`", condition)


def element_clauses(lowered: Lowered, sites: Collection[int]) -> Iterator[Clause]:
    """For each buffer that the addresses come from: sorted if neighbours bound a range, else distinct."""
    kernel, statements = lowered.kernel, by_site(lowered.kernel.body)
    accesses = (statements[site] for site in sites)
    offsets = [each.access.offset for each in accesses if isinstance(each, MemoryStmt)]
    sources = DataFlow(kernel.body, operand_inputs).behind(*offsets)
    stated = {each.elements.buffer for each in kernel.arrangements}
    loads = [each.stmt for each in guarded_statements(kernel.body) if isinstance(each.stmt, Load)]
    for buffer, origin in enumerate(lowered.buffer_origins):
        is_input = kernel.buffers[buffer].space is Space.GLOBAL and not is_written(kernel, buffer)
        if not is_input or buffer in stated or BufferValue(buffer) not in sources:
            continue
        reads = [load.access for load in loads if load.access.buffer == buffer]
        if shape := integer_shape(origin.shape):
            how = Arranged.SORTED if _reads_neighbours(reads) else Arranged.DISTINCT
            yield _arranged(how, origin.name)
            if how is Arranged.SORTED and shape.signed:
                yield Clause(f"{origin.name}[..] >= 0", f"a negative element of `{origin.name}`")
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


def _denial(condition: Expr) -> Expr:
    if isinstance(condition, Binary) and condition.op is Op.LE:
        return Binary(Op.LT, condition.right, condition.left)
    return Binary(Op.EQ, condition, Const(0))
