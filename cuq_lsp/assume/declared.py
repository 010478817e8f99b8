"""What the comments above a kernel declare."""

from math import prod

from cuq_lsp.assume.allow import is_allow
from cuq_lsp.assume.comments import Complaint, InvalidComment, Node, nodes, parse_comment, text_of, tokens
from cuq_lsp.assume.conditions import SIZES, Vocabulary
from cuq_lsp.assume.facts import BLOCK, Facts, Size, axis_name
from cuq_lsp.kernel.expr import Binary, Const, Op, Special
from cuq_lsp.kernel.program import MAX_BLOCK, MAX_BLOCK_THREADS, MAX_THREADS
from cuq_lsp.report.findings import Assumption
from cuq_lsp.rust import Comment

_DECLARED = "declared"


def declare(facts: Facts, comments: tuple[Comment, ...], vocabulary: Vocabulary) -> None:
    """A comment that cannot be understood becomes a complaint, and the others still count."""
    for comment in comments:
        if is_allow(comment):
            continue
        try:
            for directive in parse_comment(comment.body):
                if directive.data == "launch":
                    _declare_launch(facts, directive, comment, vocabulary)
                else:
                    _declare_condition(facts, directive, comment, vocabulary)
        except InvalidComment as error:
            facts.complaints.append(Complaint(comment.span, str(error)))


def _declare_launch(facts: Facts, directive: Node, comment: Comment, vocabulary: Vocabulary) -> None:
    name = tokens(directive)[0].lower()
    values = [vocabulary.constant(node) for node in nodes(directive)]
    if len(values) > len(BLOCK):
        raise InvalidComment(f"a {name} has at most three axes")
    values += [1] * (len(BLOCK) - len(values))
    if min(values) < 1:
        raise InvalidComment(f"each axis of a {name} is at least 1")
    if name == "block" and (prod(values) > MAX_BLOCK_THREADS or values[2] > MAX_BLOCK[2]):
        raise InvalidComment(f"a block has at most {MAX_BLOCK_THREADS} threads, and {MAX_BLOCK[2]} along z")
    if prod(values) > MAX_THREADS:
        raise InvalidComment("a launch has fewer than 2^31 threads")
    sizes = {Special(SIZES[name], axis): value for axis, value in enumerate(values)}
    for axis, value in sizes.items():
        if axis in facts.sizes and facts.sizes[axis].value != value:
            raise InvalidComment(f"`{axis_name(axis)}` is already declared as {facts.sizes[axis].value}")
    for axis, value in sizes.items():
        facts.pin(axis, Size(value, _DECLARED, comment.span))


def _declare_condition(facts: Facts, directive: Node, comment: Comment, vocabulary: Vocabulary) -> None:
    text = text_of(directive, comment.body)[len("requires") :].lstrip(": \t")
    requirements = list(vocabulary.requirements(nodes(directive)[0]))
    facts.require(requirements, Assumption(text, _DECLARED, comment.span))
    for requirement in requirements:
        match requirement:
            case Binary(Op.EQ, Special() as axis, Const(value)) if value > 0:
                facts.pin(axis, Size(value, _DECLARED, comment.span))
