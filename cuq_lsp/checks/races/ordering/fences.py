"""Puts a fence before an operation that should release, or after one that should acquire."""

from collections.abc import Callable, Iterator, Set
from itertools import product

from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.checks.races.ordering.alternatives import TitledPatch
from cuq_lsp.checks.races.ordering.guarantees import AtomicCall, Guarantee
from cuq_lsp.checks.races.ordering.qualifiers import is_inline_ptx
from cuq_lsp.kernel.stmt import Fence
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import JUMPS, LOOPS, SyntaxNode
from cuq_lsp.repair.source.patch import Patch
from cuq_lsp.search.witness import Witness

_INLINE = ("match_arm", "closure_expression")  # these hold an expression, and have no room for a statement


def fence_insertions(
    context: KernelContext, witness: Witness, operation: AtomicCall, lacks: Set[Guarantee]
) -> Iterator[TitledPatch]:
    site = operation.site
    if isinstance(context.statements[site], Fence):
        return
    node = context.node(context.span(site))
    call = node.around("call_expression", "macro_invocation") or node
    inserter = _FenceInserter(context, call, is_inline_ptx(context, site))
    leading = "SeqCst" if Guarantee.TOTAL_ORDER in lacks else "Release" if Guarantee.RELEASE in lacks else ""
    befores = list(inserter.before(leading)) if leading else [Patch()]
    afters = (
        list(inserter.after(_next_frames(context, witness, operation)))
        if Guarantee.ACQUIRE in lacks
        else [Patch()]
    )
    kinds = [leading.replace("Release", "release"), "acquire" if Guarantee.ACQUIRE in lacks else ""]
    title = f"Insert {' and '.join(filter(None, kinds))} fence{'s' if all(kinds) else ''}"
    for before, after in product(befores, afters):
        yield title, before + after


def _next_frames(context: KernelContext, witness: Witness, operation: AtomicCall) -> tuple[Span, ...]:
    """Where the thread that last ran the operation went next."""
    events = witness.events[: max(witness.culprits) + 1]
    last = max((at for at, event in enumerate(events) if event.site in operation.sites), default=0)
    later = (event for event in events[last + 1 :] if event.thread == events[last].thread)
    return next((context.frames(event.site) for event in later), ())


class _FenceInserter:
    def __init__(self, context: KernelContext, call: SyntaxNode, in_ptx: bool) -> None:
        self._context, self._call, self._in_ptx = context, call, in_ptx
        self._seen = call.unused_name("seen")
        self._statement = next(iter(call.statements()), None)
        inline = call.around(*_INLINE)
        if self._statement and inline and self._statement.span.contains(inline.span):
            self._statement = None

    def before(self, ordering: str) -> Iterator[Patch]:
        writer = self._context.writer(self._statement or self._call)
        fence = writer.fence(ordering, self._in_ptx)
        if self._statement:
            yield writer.patch(*self._statement.preceded_by(fence))
        else:
            yield writer.patch(self._call.prefixed(f"{{ {fence} "), self._call.suffixed(" }"))

    def after(self, guarded: tuple[Span, ...]) -> Iterator[Patch]:
        """`guarded` leads to the action that the fence must come before."""
        statement = self._statement
        while statement and statement.is_value and (outer := _holder(statement)):
            statement = outer
        if statement:
            for first in self._entries(statement, guarded):
                yield self._acquire(first, first.preceded_by)
            if not any(span > self._call.span and statement.span.contains(span) for span in guarded):
                yield from self._behind(statement)
            if self._runs_first(statement):
                lines = f"let {self._seen} = {self._call.text};{statement.gap}"
                hoisted = self._acquire(statement, lambda fence: statement.preceded_by(lines + fence))
                yield hoisted + Patch((self._call.replaced(self._seen),))
        call, seen = self._call, self._seen
        yield self._acquire(
            call, lambda fence: (call.replaced(f"({{ let {seen} = {call.text}; {fence} {seen} }})"),)
        )

    def _behind(self, statement: SyntaxNode) -> Iterator[Patch]:
        if not statement.is_value:
            yield self._acquire(statement, statement.followed_by)
        elif not statement.within(*JUMPS):
            naming, gap = statement.prefixed(f"let {self._seen} = "), statement.gap
            yield self._acquire(
                statement, lambda fence: (naming, statement.suffixed(f";{gap}{fence}{gap}{self._seen}"))
            )

    def _acquire(self, place: SyntaxNode, edits: Callable[[str], tuple[Edit, ...]]) -> Patch:
        writer = self._context.writer(place)
        return writer.patch(*edits(writer.fence("Acquire", self._in_ptx)))

    def _runs_first(self, statement: SyntaxNode) -> bool:
        """Whether the call opens the head of an `if` or `match`, and so can move ahead of it."""
        before = statement.text[: statement.text.find(self._call.text)]
        return before.strip() in ("if", "if !", "match")

    def _entries(self, statement: SyntaxNode, guarded: tuple[Span, ...]) -> Iterator[SyntaxNode]:
        """The first statement of a block that the result leads into, if the way lies through it."""
        for block in statement.within("block"):
            is_later = block.span > self._call.span and not block.span.contains(self._call.span)
            leaves_loop = statement.around(*LOOPS) and block.within(*JUMPS)
            if is_later and block.children and (leaves_loop or any(map(block.span.contains, guarded))):
                yield block.children[0]
                return


def _holder(value: SyntaxNode) -> SyntaxNode | None:
    """The statement that an `unsafe` block belongs to, given the block's value."""
    block = value.parent and value.parent.parent
    return next(iter(block.statements()), None) if block and block.kind == "unsafe_block" else None
