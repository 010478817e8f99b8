"""Cuts an `if` in two around a barrier: `if c { A; B }` becomes `if c { A } barrier; if c { B }`."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from cuq_lsp.base.spans import Edit
from cuq_lsp.repair.source.node import JUMPS, SyntaxNode

ASSIGNMENTS = ("assignment_expression", "compound_assignment_expr")
_EFFECTS = ("call_expression", "macro_invocation", "index_expression", "unary_expression", "unsafe_block")


@dataclass(frozen=True)
class Line:
    """A statement. For `let name: kind = text;` the three parts are kept apart."""

    text: str
    name: str = ""
    kind: str = ""

    @staticmethod
    def of(statement: SyntaxNode) -> "Line":
        pattern, value, kind = (statement.field(name) for name in ("pattern", "value", "type"))
        if pattern and value and pattern.kind == "identifier":
            name = f"mut {pattern.text}" if statement.text.startswith("let mut ") else pattern.text
            return Line(value.text, name, f": {kind.text}" if kind else "")
        return Line(statement.text)

    @property
    def variable(self) -> str:
        return self.name.removeprefix("mut ")

    def __str__(self) -> str:
        return f"let {self.name}{self.kind} = {self.text};" if self.name else self.text


# What a statement of an arm turns into. None marks a cut.
Cutter = Callable[[SyntaxNode], Iterable[Line | None]]


def arms_of(branch: SyntaxNode) -> list[SyntaxNode]:
    """Empty unless it is an `if` or `if`-`else` that stands as a statement and can be cut."""
    statement, condition = next(iter(branch.statements()), None), branch.field("condition")
    if branch.kind != "if_expression" or not statement or not condition or statement.is_value:
        return []
    if (
        statement.text.rstrip(";") != branch.text
        or branch.within(*JUMPS)
        or condition.within("let_condition")
    ):
        return []
    then, alternative = branch.field("consequence"), branch.field("alternative")
    arms = [arm for arm in (then, alternative and alternative.children[0]) if arm]
    return arms if all(arm.kind == "block" for arm in arms) else []


def split(branch: SyntaxNode, cutter: Cutter, barrier: str) -> Edit | None:
    """For a branch that has `arms_of`. None if a variable that must outlive its arm would hide another."""
    statement, condition, arms = branch.statements()[0], branch.field("condition"), arms_of(branch)
    assert condition is not None
    is_stable = _is_stable(condition, arms)
    test = condition.text if is_stable else branch.unused_name("taken")
    lines = [] if is_stable else [f"let {test} = {condition.text};"]
    hoisted: list[Line] = []
    stages = [_stages(list(_pieces(arm, cutter)), hoisted) for arm in arms]
    if any(_would_hide(line.variable, arms) for line in hoisted):
        return None
    lines += [f"let mut {line.variable}{line.kind} = Default::default();" for line in hoisted]
    for number, (then, otherwise) in enumerate(zip_longest(*[*stages, []][:2], fillvalue="")):
        lines += [barrier] if number else []
        if then or otherwise:
            closing = f"\n{statement.indent}}}" if "\n" in branch.text else " }"
            bodies = " else ".join(f"{{{body}{closing}" for body in (then, otherwise) if body)
            lines.append(f"if {test} {bodies}" if then else f"if !({test}) {bodies}")
    return statement.replaced(statement.gap.join(lines))


def _would_hide(name: str, arms: list[SyntaxNode]) -> bool:
    """Unless every mention follows one `let` in one arm, the name also means something else."""
    mentions = arms[0].mentions(name)
    bindings = [each for each in mentions if each.parent and each.parent.field("pattern") == each]
    binding = bindings[0].parent if bindings else None
    if binding is None or binding.parent is None:
        return bool(mentions)
    uses = [each.span for each in mentions if each not in bindings]
    return len(bindings) > 1 or not all(
        binding.parent.span.contains(use) and use > binding.span and not binding.span.contains(use)
        for use in uses
    )


def _is_stable(condition: SyntaxNode, arms: list[SyntaxNode]) -> bool:
    """Whether testing it again gives the same answer: it reads no memory, and no variable that may change."""
    used = {name.text for arm in arms for name in arm.within("identifier")}
    names = used & {name.text for name in condition.within("identifier")}
    before = (each.raw.prev_sibling for name in names for each in condition.mentions(name))
    is_mutable = any(word is not None and word.type == "mutable_specifier" for word in before)
    targets = (each.field("left") for arm in arms for each in arm.within(*ASSIGNMENTS))
    is_assigned = any(target and target.text in names for target in targets)
    return not (condition.within(*_EFFECTS, "field_expression") or is_mutable or is_assigned)


def _pieces(arm: SyntaxNode, cutter: Cutter) -> Iterator[Line | str | None]:
    """The statements, with the spaces and comments between them."""
    source, start = arm.syntax.source, arm.raw.start_byte + 1
    for statement in arm.children:
        yield source[start : statement.raw.start_byte].decode()
        parts = list(cutter(statement))
        for position, part in enumerate(parts, 1):
            yield part
            yield statement.gap if position < len(parts) else ""
        start = statement.raw.end_byte
    yield source[start : arm.raw.end_byte - 1].decode()


def _stages(pieces: list[Line | str | None], hoisted: list[Line]) -> list[str]:
    """The text between the cuts. A variable that is used past one is declared ahead of the branch."""
    stages = [""]
    for position, piece in enumerate(pieces):
        later = pieces[position:]
        beyond = " ".join(map(str, later[later.index(None) :])) if None in later else ""
        if piece is None:
            stages.append("")
        elif isinstance(piece, Line) and piece.name and re.search(rf"\b{piece.variable}\b", beyond):
            hoisted.append(piece)
            stages[-1] += f"{piece.variable} = {piece.text};"
        else:
            stages[-1] += str(piece)
    return [stage.rstrip() for stage in stages]
