"""Candidate fixes that put a warp barrier on both sides of each volatile store of an exchange."""

from collections.abc import Iterator
from dataclasses import replace

from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.checks.races.data_race.barriers import splitting_warps, statement_chain, uniform_part
from cuq_lsp.checks.races.lockstep.exchanges import Exchange
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.program import Kernel, Launch
from cuq_lsp.kernel.stmt import Collective, If, Meet, Stmt
from cuq_lsp.kernel.uniformity import Uniformity, keeps_warps_whole
from cuq_lsp.kernel.walk import rewrite
from cuq_lsp.repair.branches import constructs
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.repair.source.splitting import Line, arms_of, split
from cuq_lsp.report.findings import Fix
from cuq_lsp.search.witness import Witness

_TITLE = "Insert warp barriers around the volatile stores"


def warp_barriers(context: KernelContext, exchange: Exchange, witness: Witness) -> Iterator[Fix]:
    """A branch that only some lanes take is first kept whole, and then cut in two."""
    patches = (
        _Placement(context, exchange, witness, cuts_branches).patch() for cuts_branches in (False, True)
    )
    return fixes((_TITLE, patch) for patch in patches)


class _Placement:
    def __init__(
        self, context: KernelContext, exchange: Exchange, witness: Witness, cuts_branches: bool
    ) -> None:
        self._context = context
        self._cuts_branches = cuts_branches
        # Statements go by their spans, as the body of a macro is parsed anew for each site.
        self._reading = {each.span for load in exchange.loads for each in statement_chain(context, load.site)}
        self._barriers = set(_barriers(context))
        # The innermost statements that whole warps reach, each with those within it that store.
        self._storing: dict[Span, tuple[SyntaxNode, set[Span]]] = {}
        uniformity = _within_a_warp(context.lowered.kernel, witness.launch)
        for store in exchange.stores:
            dividers = splitting_warps(context, uniformity.dividers(store.site), witness)
            divided = [construct.span for branch in dividers for construct in constructs(context, branch)]
            chain = _to_the_call(statement_chain(context, store.site))
            if reached := uniform_part(chain, divided):
                _, inner = self._storing.setdefault(reached[-1].span, (reached[-1], set()))
                inner.update(each.span for each in chain[len(reached) :][:1])

    def patch(self) -> Patch:
        return sum((self._around(*each) for each in self._storing.values()), Patch())

    def _around(self, statement: SyntaxNode, inner: set[Span]) -> Patch:
        writer = self._context.writer(statement)
        barrier = writer.warp_barrier()
        before, after = (each.span if each else None for each in _neighbours(statement))
        lines = self._parted(statement, inner, barrier)
        if len(lines) == 1 and before not in self._barriers and before not in self._storing:
            lines.insert(0, barrier)
        if after not in self._barriers and not statement.is_value:
            lines[-1] += "" if lines[-1].endswith((";", "}")) else ";"
            lines.append(barrier)
        return writer.patch(Edit(statement.span, statement.gap.join(lines)))

    def _parted(self, statement: SyntaxNode, inner: set[Span], barrier: str) -> list[str]:
        """Its text, in several pieces if a barrier has to go between its reads and its store."""
        branch = statement.children[0] if statement.kind == "expression_statement" else statement
        if not inner:
            parts = self._read_then_store(statement)
            return [barrier if part is None else str(part) for part in parts]

        def cutter(each: SyntaxNode) -> list[Line | None]:
            if each.span not in inner:
                return [Line.of(each)]
            parts = self._read_then_store(each)
            is_last = _neighbours(each)[1] is None
            return [*([] if None in parts else [None]), *parts, *([] if is_last else [None])]

        can_cut = self._cuts_branches and inner <= {
            each.span for arm in arms_of(branch) for each in arm.children
        }
        edit = split(branch, cutter, barrier) if can_cut else None
        return edit.text.split(statement.gap, 1) if edit else [statement.text]

    def _read_then_store(self, statement: SyntaxNode) -> list[Line | None]:
        value = _stored_value(statement)
        if value is None or statement.span not in self._reading:
            return [Line(statement.text)]
        name = statement.unused_name("value")
        start, end = (at - statement.raw.start_byte for at in (value.raw.start_byte, value.raw.end_byte))
        text = statement.text.encode()
        return [Line(value.text, name), None, Line(f"{text[:start].decode()}{name}{text[end:].decode()}")]


def _barriers(context: KernelContext) -> Iterator[Span]:
    """The statements that are a barrier or a call of one, as opposed to a branch or loop that holds one."""
    for stmt in context.statements.values():
        if isinstance(stmt, Meet) and stmt.collective is Collective.SYNC:
            chain = statement_chain(context, stmt.site)
            yield from (each.span for each in chain if each == chain[-1] or not each.within("block"))


def _within_a_warp(kernel: Kernel, launch: Launch) -> Uniformity:
    """A branch that whole warps take, as `t < 32` is, makes nothing within it differ between lanes."""

    def settled(stmt: Stmt) -> tuple[Stmt]:
        is_whole = isinstance(stmt, If) and keeps_warps_whole(stmt.condition, launch)
        return (replace(stmt, condition=Const(1)) if isinstance(stmt, If) and is_whole else stmt,)

    return Uniformity(replace(kernel, body=rewrite(kernel.body, settled)))


def _to_the_call(chain: list[SyntaxNode]) -> list[SyntaxNode]:
    """A helper that does nothing but store is stood for by its call, which may also read."""
    while len(chain) > 1 and _neighbours(chain[-1]) == (None, None) and _only_wraps(chain[-1]):
        chain = chain[:-1]
    return chain


def _only_wraps(statement: SyntaxNode) -> bool:
    holder = statement.parent and statement.parent.parent
    value = _stored_value(statement)
    is_passed_on = value is None or value.kind == "identifier"
    return (
        holder is not None
        and holder.kind in ("function_item", "unsafe_block", "closure_expression")
        and is_passed_on
    )


def _stored_value(statement: SyntaxNode) -> SyntaxNode | None:
    """The last argument of the call that a statement is."""
    call = statement
    while call.kind in ("expression_statement", "unsafe_block", "block") and len(call.children) == 1:
        call = call.children[0]
    arguments = call.field("arguments") if call.kind == "call_expression" else None
    return arguments.children[-1] if arguments and arguments.children else None


def _neighbours(statement: SyntaxNode) -> tuple[SyntaxNode | None, SyntaxNode | None]:
    siblings = [None, *(statement.parent.children if statement.parent else [statement]), None]
    position = siblings.index(statement)
    return siblings[position - 1], siblings[position + 1]
