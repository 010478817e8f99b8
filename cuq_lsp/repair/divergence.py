"""Blames the barrier that only some threads reach, and moves it out of its branch."""

import re
from collections.abc import Iterator

from cuq_lsp.repair.barriers import constructs
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.scene import Scene
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.repair.source.piece import JUMPS, LOOPS, Piece
from cuq_lsp.report.findings import Code, Related
from cuq_lsp.search.witness import Witness

_EFFECTS = ("call_expression", "macro_invocation", "index_expression", "unary_expression", "unsafe_block")
_ASSIGNMENTS = ("assignment_expression", "compound_assignment_expr")


def divergence_cause(scene: Scene, witness: Witness) -> Cause:
    sites = [witness.events[position].site for position in witness.culprits]
    dividers = {site: scene.uniformity.dividers(site) for site in sites}
    own = {
        site: [each for each in dividers[site] if not all(each in d for d in dividers.values())]
        for site in sites
    }
    site = min(sites, key=lambda site: (not own[site], not dividers[site], site))
    around = [construct for branch in own[site] or dividers[site] for construct in constructs(scene, branch)]
    if not around:
        return Cause(Code.BARRIER_DIVERGENCE, scene.span(site), "neither can go on", None, lambda: iter(()))
    inside = [(each, frame) for each in around for frame in scene.frames(site) if each.span.contains(frame)]
    construct, span = inside[0] if inside else (around[0], scene.span(site))
    head = construct.field("condition") or construct.field("value") or construct
    if construct.kind in LOOPS:
        link, remark = "the threads go round this loop different numbers of times", "they leave the loop here"
    else:
        link, remark = "only some threads take the branch that leads to it", "the threads part here"
    moves = _moves(scene, construct, scene.piece(span), span == scene.span(site)) if inside else iter(())
    found = list(fixes(("Move barrier out of the branch", patch) for patch in moves))
    return Cause(Code.BARRIER_DIVERGENCE, span, link, None, found.__iter__, (Related(head.span, remark),))


def _moves(scene: Scene, branch: Piece, barrier: Piece, is_direct: bool) -> Iterator[Patch]:
    """`if c { A; barrier; B }` becomes `if c { A } barrier; if c { B }`."""
    condition, statement = branch.field("condition"), next(iter(branch.statements()), None)
    arms = _arms(branch)
    call = next((each for each in barrier.statements() if each.parent in arms), None)
    if condition is None or statement is None or call is None or statement.is_value or branch.within(*JUMPS):
        return
    is_whole = statement.text.rstrip(";") == branch.text and not condition.within("let_condition")
    if not is_whole or not _is_only_barrier(call, is_direct):
        return
    splitter = _Splitter(statement, call.text)
    test = condition.text
    if not _is_stable(condition, arms):
        splitter.lines.append(f"let taken = {test};")
        test = "taken"
    splitter.split(test, arms)
    yield Patch((statement.replaced(f"\n{statement.indent}".join(splitter.lines)),))


def _arms(branch: Piece) -> list[Piece]:
    """Empty for an `else if` chain."""
    then, alternative = branch.field("consequence"), branch.field("alternative")
    arms = [arm for arm in (then, alternative and alternative.children[0]) if arm]
    return arms if all(arm.kind == "block" for arm in arms) else []


def _is_only_barrier(statement: Piece, is_direct: bool) -> bool:
    """A helper that takes arguments does more than wait, and must stay where it is."""
    calls = statement.within("call_expression", "macro_invocation")
    has_value = statement.kind == "let_declaration" or statement.within(
        *_ASSIGNMENTS, "if_expression", *LOOPS
    )
    return len(calls) == 1 and not has_value and (is_direct or calls[0].text.endswith("()"))


def _is_stable(condition: Piece, arms: list[Piece]) -> bool:
    targets = (each.field("left") for arm in arms for each in arm.within(*_ASSIGNMENTS))
    changed = {target.text for target in targets if target}
    return not condition.within(*_EFFECTS) and all(
        name.text not in changed for name in condition.within("identifier")
    )


class _Splitter:
    def __init__(self, statement: Piece, barrier: str) -> None:
        self.lines: list[str] = []
        self._indent, self._barrier = statement.indent, barrier

    def split(self, test: str, arms: list[Piece]) -> None:
        parts = [self._parts(arm) for arm in arms]
        for stage in range(max(map(len, parts))):
            then, otherwise = ([*(arm[stage] if stage < len(arm) else "" for arm in parts), ""])[:2]
            if stage:
                self.lines.append(self._barrier)
            if then or otherwise:
                head = f"if {test}" if then else f"if !({test})"
                bodies = (f"{{{body}\n{self._indent}}}" for body in (then, otherwise) if body)
                self.lines.append(f"{head} {' else '.join(bodies)}")

    def _parts(self, arm: Piece) -> list[str]:
        """The text between the barriers. A variable that is used past one is declared ahead of the branch."""
        source, start, parts = arm.syntax.source, arm.node.start_byte + 1, [""]
        for position, statement in enumerate(arm.children):
            parts[-1] += source[start : statement.node.start_byte].decode()
            start = statement.node.end_byte
            if statement.text == self._barrier:
                parts.append("")
            else:
                parts[-1] += self._kept_in_scope(statement, arm.children[position + 1 :])
        parts[-1] += source[start : arm.node.end_byte - 1].decode()
        return [part.rstrip() for part in parts]

    def _kept_in_scope(self, statement: Piece, later: list[Piece]) -> str:
        pattern, value, kind = (statement.field(name) for name in ("pattern", "value", "type"))
        texts = [each.text for each in later]
        if statement.kind != "let_declaration" or not pattern or not value or self._barrier not in texts:
            return statement.text
        beyond = "\n".join(texts[texts.index(self._barrier) :])
        if pattern.kind != "identifier" or not re.search(rf"\b{pattern.text}\b", beyond):
            return statement.text
        self.lines.append(f"let mut {pattern.text}{f': {kind.text}' if kind else ''} = Default::default();")
        return f"{pattern.text} = {value.text};"
