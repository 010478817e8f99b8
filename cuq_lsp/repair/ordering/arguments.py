"""Where an `Ordering` is written: at the operation, at a call that passes it on, or in a constant."""

from collections.abc import Iterator

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.origin import OrderingUse
from cuq_lsp.lower.backend import ORDERINGS
from cuq_lsp.repair.scene import Scene
from cuq_lsp.repair.source.imports import import_of, visible_imports
from cuq_lsp.repair.source.patch import Patch, renamed
from cuq_lsp.repair.source.phrases import ATOMIC
from cuq_lsp.repair.source.piece import Piece

_PATHS = ("identifier", "scoped_identifier")
_LONGEST_CHAIN = 8  # of constants defined by other constants


def ordering_source(scene: Scene, use: OrderingUse) -> Span | None:
    """A constant is blamed unless operations that need different orderings share it."""
    if use.span is None:
        return None
    literal = _literal(scene, scene.piece(use.span))
    return literal.span if literal and not _is_shared(scene, literal) else use.span


def ordering_edits(
    scene: Scene, site: int, use: OrderingUse, name: str, on_failure: bool = False
) -> Iterator[Patch]:
    """At the literal, and failing that at the operation's own argument."""
    if use.span is None:
        return
    written = scene.piece(use.span)
    literal = _literal(scene, written)
    if literal and not _is_shared(scene, literal):
        yield renamed(literal, name)
    argument = _argument(scene, site, on_failure)
    if argument and argument != literal:
        writer = scene.writer(argument)
        types = [each.path for each in visible_imports(argument) if each.path[-1].endswith("Ordering")]
        yield writer.patch(
            argument.replaced(writer.ordering(name, types[0] if types else (*ATOMIC, "Ordering")))
        )


def ordering_argument(
    scene: Scene, site: int, known: OrderingUse | None, on_failure: bool
) -> OrderingUse | None:
    """Finds the ordering in the user's call, where lowering could not say which expression it is."""
    for frame in scene.frames(site):
        call = scene.piece(frame).around("call_expression")
        listed = call and call.field("arguments")
        literals = [
            (each, found) for each in (listed.children if listed else ()) if (found := _literal(scene, each))
        ]
        if literals:
            argument, literal = literals[-1 if on_failure else 0]
            return OrderingUse(_variant(literal), argument.span)
        if known is None:
            break
    passed = _argument(scene, site, on_failure)
    return OrderingUse(known.name, passed.span) if known and passed else None


def _argument(scene: Scene, site: int, on_failure: bool) -> Piece | None:
    """Orderings come last in the atomic methods of `core` and cuda-oxide."""
    origin = scene.lowered.origins[site]
    count = len(origin.orderings)
    call = scene.piece(scene.span(site)).around("call_expression")
    listed = call and call.field("arguments")
    callee = call and call.field("function")
    is_own_call = callee is not None and origin.operation in callee.text.rpartition(".")[2]
    if not listed or not is_own_call or not 0 < count <= len(listed.children):
        return None
    return listed.children[on_failure - count]


def _variant(path: Piece) -> str:
    imported = import_of(path) if path.kind == "identifier" else None
    return imported.path[-1] if imported else path.text.rpartition("::")[2].strip()


def _literal(scene: Scene, expression: Piece) -> Piece | None:
    """The path that names a variant, following constants."""
    path: Piece | None = expression
    for _ in range(_LONGEST_CHAIN):
        if path is None or path.kind not in _PATHS:
            break
        if _variant(path) in ORDERINGS:
            return path
        declared = scene.compiled.index.value(path.text.removeprefix("Self::"))
        if declared is None or not scene.is_editable(declared.span):
            break
        span = declared.span
        end = Span(span.file, span.end_line, span.end_column - 1, span.end_line, span.end_column)
        item = scene.piece(end).around("const_item")
        path = item and item.field("value")
    return None


def _is_shared(scene: Scene, literal: Piece) -> bool:
    """Whether it serves operations that accept different orderings."""
    roles = set()
    for origin in set(scene.lowered.origins.values()):
        for use, position in {use: position for position, use in enumerate(origin.orderings)}.items():
            found = use.span and scene.is_editable(use.span) and _literal(scene, scene.piece(use.span))
            if found and found.span == literal.span:
                roles.add("load" if position else origin.operation)
    return len(roles) > 1
