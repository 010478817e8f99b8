"""What the comments above a kernel declare."""

from math import prod

from cuq_lsp.assume.allow import is_allow
from cuq_lsp.assume.asynchrony import box_text, cluster_size, declared_box
from cuq_lsp.assume.comments import Complaint, InvalidComment, Node, nodes, parse_comment, text_of, tokens
from cuq_lsp.assume.conditions import SIZES, ConditionReader
from cuq_lsp.assume.preconditions import Preconditions, Size, axis_name
from cuq_lsp.kernel.expr import BLOCK, Binary, Const, Op, Special
from cuq_lsp.kernel.program import MAX_BLOCK, MAX_BLOCK_THREADS, MAX_THREADS
from cuq_lsp.report.findings import Assumption
from cuq_lsp.rust import Comment

DECLARED = "declared"


def declare(preconditions: Preconditions, comments: tuple[Comment, ...], reader: ConditionReader) -> None:
    """A comment that cannot be understood becomes a complaint, and the others still count."""
    for comment in comments:
        if is_allow(comment):
            continue
        try:
            for directive in parse_comment(comment.body):
                if directive.data == "launch":
                    _declare_launch(preconditions, directive, comment, reader)
                elif directive.data == "requires":
                    _declare_condition(preconditions, directive, comment, reader)
                elif directive.data == "cooperative":
                    preconditions.declare_cooperative(DECLARED, comment.span)
                elif directive.data == "cluster":
                    _declare_cluster(preconditions, directive, comment, reader)
                elif directive.data == "dependent":
                    preconditions.is_dependent = True
                elif directive.data == "ready":
                    _declare_ready(preconditions, directive, comment, reader)
                elif directive.data == "box":
                    name, box = declared_box(directive, comment.body, reader)
                    if all(origin.name != name for origin in reader.lowered.buffer_origins):
                        raise InvalidComment(f"`{name}` is not a tensor map that this kernel has")
                    preconditions.shown.append(Assumption(box_text(name, box), DECLARED, comment.span))
        except InvalidComment as error:
            preconditions.complaints.append(Complaint(comment.span, str(error)))


def _declare_launch(
    preconditions: Preconditions, directive: Node, comment: Comment, reader: ConditionReader
) -> None:
    name = tokens(directive)[0].lower()
    values = [reader.constant(node) for node in nodes(directive)]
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
        if axis in preconditions.sizes and preconditions.sizes[axis].value != value:
            raise InvalidComment(
                f"`{axis_name(axis)}` is already declared as {preconditions.sizes[axis].value}"
            )
    for axis, value in sizes.items():
        preconditions.pin(axis, Size(value, DECLARED, comment.span))


def _declare_cluster(
    preconditions: Preconditions, directive: Node, comment: Comment, reader: ConditionReader
) -> None:
    size, lowered_for = cluster_size(directive, reader), reader.lowered.kernel.cluster
    if size != lowered_for:
        raise InvalidComment(f"the cluster is already declared to have {lowered_for} blocks")
    preconditions.declares_cluster = True
    preconditions.shown.append(Assumption(f"cluster = {size}", DECLARED, comment.span))


def _declare_ready(
    preconditions: Preconditions, directive: Node, comment: Comment, reader: ConditionReader
) -> None:
    for buffer in [reader.global_buffer(node) for node in nodes(directive)]:
        name = reader.lowered.buffer_origins[buffer].name
        preconditions.ready.add(name)
        text = f"the previous kernel does not write `{name}`"
        preconditions.shown.append(Assumption(text, DECLARED, comment.span))


def _declare_condition(
    preconditions: Preconditions, directive: Node, comment: Comment, reader: ConditionReader
) -> None:
    text = text_of(directive, comment.body)[len("requires") :].lstrip(": \t")
    requirements = list(reader.requirements(nodes(directive)[0]))
    preconditions.require(requirements, Assumption(text, DECLARED, comment.span))
    for requirement in requirements:
        match requirement:
            case Binary(Op.EQ, Special() as axis, Const(value)) if value > 0:
                preconditions.pin(axis, Size(value, DECLARED, comment.span))
