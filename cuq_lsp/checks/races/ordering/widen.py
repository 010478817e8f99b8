"""Turns block scope into device scope. A kernel runs on one device, so no race needs more."""

import re
from collections.abc import Iterator

from cuq_lsp.base.spans import Edit
from cuq_lsp.checks.races.ordering.alternatives import Alternatives
from cuq_lsp.checks.races.ordering.guarantees import AtomicCall
from cuq_lsp.checks.races.ordering.qualifiers import is_inline_ptx, qualifier_span, qualifier_spans
from cuq_lsp.kernel.stmt import Fence
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.imports import import_of
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.repair.source.patch import Patch, renamed
from cuq_lsp.rust.model import Dialect

_TITLE = "Widen to device scope"
_PTX_SCOPE = re.compile(r"(?<![\w:])(cta)\b")
# A block-scoped name, and its device-scoped sibling.
_WIDER = {
    Dialect.STOCK: {},
    Dialect.OXIDE: {r"BlockAtomic(\w+)": r"DeviceAtomic\1", "threadfence_block": "threadfence"},
    Dialect.RUST_CUDA: {
        r"BlockAtomic(\w+)": r"Atomic\1",
        "grid_fence": "device_fence",
        "block_thread_fence": "device_thread_fence",
        r"((?:atomic|fence|membar)\w*)_block": r"\1_device",
    },
}


def widen(context: KernelContext, operation: AtomicCall) -> Alternatives:
    site = operation.site
    what = "fence" if isinstance(context.statements[site], Fence) else "atomic"
    link = f"the {what} has block scope, and does not reach threads of other blocks"
    if is_inline_ptx(context, site):
        wider = "gl" if context.lowered.origins[site].ptx.startswith("membar") else "gpu"
        edits = tuple(Edit(span, wider) for span in qualifier_spans(context, site, _PTX_SCOPE))
        return Alternatives(
            qualifier_span(context, site, _PTX_SCOPE), link, [(_TITLE, Patch(edits))] if edits else []
        )
    groups = [names for names in _scoped_names(context, site) if names]
    patches = [
        sum((renamed(name, _wider(context, name) or name.text) for name in names), Patch())
        for names in groups
    ]
    return Alternatives(
        groups[0][0].span if groups else context.span(site), link, [(_TITLE, each) for each in patches]
    )


def _scoped_names(context: KernelContext, site: int) -> Iterator[list[SyntaxNode]]:
    """Ever larger sets of names to change together, since types must agree along a chain of calls."""

    def narrow(scopes: list[SyntaxNode]) -> list[SyntaxNode]:
        names = (name for scope in scopes for name in scope.within("identifier", "type_identifier"))
        return [name for name in names if _wider(context, name) and not name.around("use_declaration")]

    calls = [
        (node := context.node(frame)).around("call_expression") or node for frame in context.frames(site)
    ]
    own = narrow([calls[0].field("function") or calls[0]])
    if own and "Atomic" not in own[0].text:
        yield own
        return
    functions = [function for call in calls if (function := call.around("function_item"))]
    files = [
        SyntaxNode(syntax := context.compiled.index.syntax(path), syntax.root)
        for path in context.compiled.sources
    ]
    for scopes in ([*calls, *_declarations(calls, files)], functions, files):
        yield list(dict.fromkeys(name for name in narrow(scopes) if "Atomic" in name.text))


def _declarations(calls: list[SyntaxNode], files: list[SyntaxNode]) -> Iterator[SyntaxNode]:
    """Of the variables, fields and statics that the receiver and the calls leading to it mention."""
    items = [item for file in files for item in file.within("field_declaration", "static_item", "type_item")]
    for depth, call in enumerate(calls):
        function = call.around("function_item")
        bindings = function.within("parameter", "let_declaration") if function else []
        pending = [(call.field("function") if depth == 0 else None) or call]
        for user in pending:
            names = {name.text for name in user.within("identifier", "type_identifier", "field_identifier")}
            for each in (*bindings, *items):
                bound = each.field("pattern") or each.field("name")
                if bound and bound.text.removeprefix("mut ") in names and each not in pending:
                    pending.append(each)
        yield from pending[1:]


def _wider(context: KernelContext, name: SyntaxNode) -> str | None:
    patterns = _WIDER[context.compiled.backend.dialect]
    is_aliased = f" as {name.text}".encode() in name.syntax.source
    imported = import_of(name) if is_aliased else None
    text = imported.path[-1] if imported else name.text
    return next(
        (found.expand(new) for old, new in patterns.items() if (found := re.fullmatch(old, text))), None
    )
