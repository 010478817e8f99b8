"""The loaded values that a condition on every element of a buffer can speak of."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

from cuq_lsp.kernel.expr import Expr, Var
from cuq_lsp.kernel.stmt import Load
from cuq_lsp.prove.arith.terms import Term, WrapTo
from cuq_lsp.prove.phases.formulas import Formulas
from cuq_lsp.prove.phases.generator import Description
from cuq_lsp.prove.phases.symbolic_state import register_key


@dataclass(frozen=True)
class Need:
    """Over arguments and launch sizes, and `Var(0)` for every element of the buffer, if there is one."""

    condition: Expr
    elements_of: int | None = None


class Elements:
    def __init__(self, formulas: Formulas) -> None:
        self._formulas = formulas
        self._loaded: dict[Term, int] = {}

    def __contains__(self, term: Term) -> bool:
        is_signed = isinstance(term.head, WrapTo) and term.head.signed
        return (term.operands[0] if is_signed else term) in self._loaded

    def note_loads(self, steps: Iterable[Description], buffers: Container[int]) -> None:
        """In place of those noted before. Branches reuse variables, so the latest load of each counts."""
        loads = ((step.statement, step.later.known) for step in steps if isinstance(step.statement, Load))
        sources = {known.get(register_key(load.target)): load.access.buffer for load, known in loads}
        self._loaded = {value: buffer for value, buffer in sources.items() if value and buffer in buffers}

    def count_in(self, condition: Term) -> int:
        return len(condition.unknowns & self._loaded.keys())

    def need(self, condition: Term) -> Need:
        element = next(filter(self.__contains__, condition.subterms()), None)
        if element is None:
            return Need(self._formulas.expression(condition))
        [loaded] = element.unknowns
        general = replaced(condition, {element: self._formulas.make(Var(0))})
        return Need(self._formulas.expression(general), self._loaded[loaded])


def replaced(term: Term, values: Mapping[Term, Term]) -> Term:
    if term in values or not term.operands:
        return values.get(term, term)
    return term.table.make(term.head, *(replaced(operand, values) for operand in term.operands))
