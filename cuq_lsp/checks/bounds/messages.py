"""Words a fault: the thread, the element, the size and the smallest input."""

from dataclasses import replace

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.spans import Span
from cuq_lsp.base.text import excerpt
from cuq_lsp.base.words import counted
from cuq_lsp.checks.bounds.faults import Fault
from cuq_lsp.checks.bounds.obligations import Obligations
from cuq_lsp.checks.bounds.outcome import OpenClaim
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.common.wording import sentence, user_span
from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.evaluate import evaluate_at_start
from cuq_lsp.kernel.expr import ZERO, Const, Expr, Param
from cuq_lsp.kernel.naming import cell_name
from cuq_lsp.kernel.origin import CHECKED_INDEX, MBARRIER_WORD, UNCHECKED_INDEX, Lowered
from cuq_lsp.kernel.program import Thread
from cuq_lsp.kernel.stmt import Assert, Because, Load, MemoryStmt, Store
from cuq_lsp.kernel.walk import by_site, subexpressions
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.report.findings import Code, Diagnostic, Related, Severity

_UNITS = ("bytes", "KiB", "MiB", "GiB")


class FaultText:
    def __init__(self, subject: Subject, obligations: Obligations, fault: Fault) -> None:
        self._subject, self._obligations, self._fault = subject, obligations, fault
        self._lowered, self._origin = fault.searched, fault.searched.origins[fault.stmt.site]
        self._text = WitnessText(subject.compiled, fault.searched, fault.witness)
        self._who = self._text.who(self._text.second)

    @property
    def code(self) -> Code:
        stmt = self._fault.stmt
        if isinstance(stmt, Assert):
            return Code.INDEX_OVERFLOW if stmt.because is Because.OVERFLOW else Code.OUT_OF_BOUNDS
        if self._fault.is_wrapped:
            return Code.INDEX_OVERFLOW
        return Code.MISALIGNED_ACCESS if self._fault.aspect is Aspect.ALIGNMENT else Code.OUT_OF_BOUNDS

    @property
    def buffer(self) -> str | None:
        stmt = self._fault.stmt
        if isinstance(stmt, MemoryStmt):
            return self._lowered.buffer_origins[stmt.access.buffer].name
        limit = self._obligations.limit_of(stmt)
        if isinstance(limit, Param) and self._is_length(limit):
            return self._lowered.param_names[limit.index].removesuffix(".len()")
        return None

    @property
    def stated_bytes(self) -> int:
        """Of the largest buffer in the witness whose length is an argument."""
        known = self._obligations.known_layout.values()
        return max((self._value(each.bytes) for each in known if isinstance(each.length, Param)), default=0)

    def diagnostic(self, severity: Severity, caveat: str) -> Diagnostic:
        """It stands at the call in the kernel, with the place in a helper as related information."""
        compiled, stmt = self._subject.compiled, self._fault.stmt
        span = user_span(compiled, self._origin.frames[::-1]) or self._subject.source.name_span
        inner = user_span(compiled, self._origin.frames) or span
        action, problem = (
            self._of_assertion(stmt, inner) if isinstance(stmt, Assert) else self._of_access(stmt)
        )
        related = [Related(inner, f"{self._who} {action} here")] if inner != span else []
        if isinstance(stmt, MemoryStmt) and (at := self._lowered.buffer_origins[stmt.access.buffer].span):
            related.append(Related(at, f"`{self.buffer}` is declared here"))
        trace = self._text.trace(None)
        steps = (
            replace(step, text=action.replace("`", "")) if step.in_violation else step for step in trace.steps
        )
        message = sentence(f"{self._who} {action}, {problem}{self._when()}")
        return Diagnostic(
            self.code,
            severity,
            f"{message} {caveat}".strip(),
            span,
            related=tuple(related),
            trace=replace(trace, steps=tuple(steps)),
        )

    def _of_access(self, stmt: MemoryStmt) -> tuple[str, str]:
        fault, access, name = self._fault, stmt.access, self.buffer
        origin, allocation = self._lowered.buffer_origins[access.buffer], fault.layout[access.buffer]
        verb = "reads" if isinstance(stmt, Load) else "writes" if isinstance(stmt, Store) else "updates"
        verb = "uses" if self._lowered.origins[stmt.site].operation == MBARRIER_WORD else verb
        action = f"{verb} `{cell_name(origin, fault.value, access.width)}`"
        if fault.is_wrapped:
            return action, "as its index has wrapped around"
        if fault.aspect is Aspect.START:
            return action, f"which lies before the start of `{name}`"
        if fault.aspect is Aspect.ALIGNMENT:
            action += f" in an access that must be aligned to {access.alignment} bytes"
            if allocation.boundary % access.alignment:
                return action, f"and `{name}` is only aligned to {allocation.boundary}"
            return (
                action,
                f"and it starts {counted(fault.value % access.alignment, 'byte')} past such a boundary",
            )
        element = origin.shape if origin.indexed else origin.shape.element
        size = self._value(allocation.bytes)
        has = counted(size // element.size, "element") if element and element.size else counted(size, "byte")
        return action, f"and `{name}` has {has}"

    def _of_assertion(self, stmt: Assert, span: Span) -> tuple[str, str]:
        value, limit = self._fault.value, self._obligations.limit_of(stmt)
        code = " ".join(excerpt(self._subject.compiled.sources[span.file], span).split())
        if stmt.because is Because.OVERFLOW:
            size = f" with a buffer of {_size_text(self.stated_bytes)}" if self.stated_bytes >> 20 else ""
            return f"computes {value} for `{code}`", f"which overflows{size}"
        if self._origin.operation not in (CHECKED_INDEX, UNCHECKED_INDEX):
            operation = self._origin.operation
            variable = operation.partition("index into ")[2]
            return f"reaches outside {variable}" if variable else f"makes {operation}", f"in `{code}`"
        if not isinstance(limit, Const | Param) or limit == ZERO:
            return f"indexes `{code}`", "which is out of bounds"
        owner = (
            f"`{self.buffer}`" if self.buffer else "the array" if isinstance(limit, Const) else "the slice"
        )
        return f"indexes `{code}` with {value}", f"and {owner} has {counted(self._value(limit), 'element')}"

    def _when(self) -> str:
        """The arguments and sizes that bear on the fault."""
        kernel = self._lowered.kernel
        guard = by_site(kernel.body)[self._fault.witness.events[-1].site]
        relevant = set(DataFlow(kernel.body).slice([guard]).values)
        for condition in kernel.requires:
            leaves = set(subexpressions(condition))
            is_size = any(
                isinstance(leaf, Param) and leaf in relevant and self._is_length(leaf) for leaf in leaves
            )
            relevant |= {leaf for leaf in leaves if isinstance(leaf, Param) and is_size}
        names = enumerate(self._lowered.param_names)
        relevant -= {Param(index) for index, name in names if name == f"{self.buffer}.len()"}
        return self._text.when(relevant, self._subject.preconditions.sizes)

    def _is_length(self, param: Param) -> bool:
        return self._lowered.param_names[param.index].endswith(".len()")

    def _value(self, expr: Expr) -> int:
        return evaluate_at_start(expr, self._fault.witness.launch, Thread(0, 0))


def why_open(lowered: Lowered, claim: OpenClaim) -> str:
    stmt, line = claim.stmt, lowered.origins[claim.stmt.site].frames[-1].line
    if isinstance(stmt, Assert):
        what = "does not overflow" if stmt.because is Because.OVERFLOW else "is in range"
        return f"could not show that the index on line {line} {what}"
    where = f"the access to `{lowered.buffer_origins[stmt.access.buffer].name}` on line {line}"
    if claim.aspect is Aspect.END and not claim.is_reportable:
        return f"found no length that is enough for {where}"
    return f"could not show that {where} is {'aligned' if claim.aspect is Aspect.ALIGNMENT else 'in bounds'}"


def _size_text(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, len(_UNITS) - 1)
    return f"{size / 1024**power:.3g} {_UNITS[power]}"
