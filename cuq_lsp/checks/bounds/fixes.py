"""Proposes the plain cures: a guard that is off by one, and a product that is widened too late."""

from collections.abc import Iterator

from cuq_lsp.assume.subject import Subject
from cuq_lsp.checks.bounds.faults import Fault
from cuq_lsp.kernel.stmt import Assert, Because
from cuq_lsp.prove.bounds.aspect import Aspect
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.node import JUMPS, SyntaxNode
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.report.findings import Fix

# By whether the guard holds on the way to the access.
_STRICTER = {True: {"<=": "<", ">=": ">"}, False: {">": ">=", "<": "<="}}
_WIDE_TYPES = ("usize", "isize", "u64", "i64")
_ARITHMETIC = ("+", "-", "*", "<<")


def code_fixes(subject: Subject, fault: Fault) -> Iterator[Fix]:
    context = KernelContext(subject.compiled, subject.source, fault.searched)
    places = [context.node(span) for span in context.frames(fault.stmt.site)]
    if isinstance(fault.stmt, Assert) and fault.stmt.because is Because.OVERFLOW:
        return fixes(each for place in places[:1] for each in _widened(place))
    if fault.aspect is Aspect.ALIGNMENT:
        return iter(())
    return fixes(each for place in places for each in _tightened(place))


def _tightened(access: SyntaxNode) -> Iterator[tuple[str, Patch]]:
    for guard, holds in _guards(access):
        for test in guard.within("binary_expression"):
            operator = test.field("operator")
            if operator and (stricter := _STRICTER[holds].get(operator.text)):
                yield f"Change `{operator.text}` to `{stricter}`", Patch((operator.replaced(stricter),))
        for whole in guard.within("range_expression"):
            for dots in (SyntaxNode(whole.syntax, raw) for raw in whole.raw.children if raw.type == "..="):
                yield "Change `..=` to `..`", Patch((dots.replaced(".."),))


def _guards(access: SyntaxNode) -> Iterator[tuple[SyntaxNode, bool]]:
    """The conditions around it and the earlier ones that jump past it, nearest first."""
    for node in access.outwards():
        parent = node.parent
        if parent is None or node.kind == "function_item":
            return
        guard = parent.field("value" if parent.kind == "for_expression" else "condition")
        if guard and guard != node:
            yield guard, node.kind != "else_clause"
        earlier = parent.children[: parent.children.index(node)] if parent.kind == "block" else []
        for branch in (each for statement in earlier[::-1] for each in statement.within("if_expression")[:1]):
            if (condition := branch.field("condition")) and branch.within(*JUMPS):
                yield condition, False


def _widened(operation: SyntaxNode) -> Iterator[tuple[str, Patch]]:
    """`(a * b) as usize` becomes `a as usize * b as usize`, also if a `let` stands in between."""
    whole = operation
    while whole.parent and _is_arithmetic(whole.parent):
        whole = whole.parent
    user = whole.parent
    if user and user.kind == "let_declaration" and not user.field("type") and (name := user.field("pattern")):
        uses = [each.parent for each in user.mentions(name.text) if each != name]
        wide = {_wide_type(each) for each in uses}
        if len(wide) == 1 and (kind := wide.pop()):
            casts = tuple(each.replaced(name.text) for each in uses if each)
            yield _title(kind), Patch((whole.replaced(_spelled(whole, kind)), *casts))
    elif user and (kind := _wide_type(user)):
        is_operand = user.parent is not None and user.parent.kind.endswith(
            ("binary_expression", "cast_expression")
        )
        inner = whole.children[0] if whole.kind == "parenthesized_expression" and not is_operand else whole
        yield _title(kind), Patch((user.replaced(_spelled(inner, kind)),))


def _title(kind: str) -> str:
    return f"Widen to `{kind}` before the arithmetic"


def _is_arithmetic(node: SyntaxNode) -> bool:
    operator = node.field("operator") if node.kind == "binary_expression" else None
    return node.kind == "parenthesized_expression" or (operator is not None and operator.text in _ARITHMETIC)


def _wide_type(node: SyntaxNode | None) -> str | None:
    kind = node.field("type") if node and node.kind == "type_cast_expression" else None
    return kind.text if kind and kind.text in _WIDE_TYPES else None


def _spelled(node: SyntaxNode, kind: str) -> str:
    left, operator, right = (node.field(name) for name in ("left", "operator", "right"))
    if node.kind == "parenthesized_expression":
        return f"({_spelled(node.children[0], kind)})"
    if _is_arithmetic(node) and left and operator and right:
        if operator.text == "<<":
            return f"({_spelled(left, kind)}) << {right.text}"
        return f"{_spelled(left, kind)} {operator.text} {_spelled(right, kind)}"
    if node.kind == "integer_literal" and "u" not in node.text and "i" not in node.text:
        return node.text
    return f"({node.text}) as {kind}" if node.kind == "binary_expression" else f"{node.text} as {kind}"
