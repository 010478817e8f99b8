"""The fix `Declare box`, for tensor loads whose size the kernel's own text gives twice."""

from cuq_lsp.assume.subject import Subject
from cuq_lsp.checks.common.comment_fixes import comments_above
from cuq_lsp.kernel.expr import Const
from cuq_lsp.kernel.origin import Shape
from cuq_lsp.kernel.stmt import Operate, Signal
from cuq_lsp.kernel.walk import statements
from cuq_lsp.report.findings import Fix

_MOST_STAGES = 8


def declare_boxes(subject: Subject) -> Fix | None:
    """Each box is one stage of the array that it fills, if an mbarrier expects that many bytes for it or for
    all of them together.
    """
    lowered = subject.lowered
    expected = {
        stmt.operands[3]
        for stmt in statements(lowered.kernel.body)
        if isinstance(stmt, Operate) and isinstance(stmt.operation, Signal)
    }
    wholes = [lowered.kernel.buffers[buffer].size or 0 for _, buffer in lowered.unstated_boxes]
    for stages in range(1, _MOST_STAGES + 1):
        sizes = [whole // stages for whole in wholes]
        is_expected = Const(sum(sizes)) in expected or expected.issuperset(map(Const, sizes))
        if sizes and all(sizes) and is_expected and not any(whole % stages for whole in wholes):
            boxes = [
                f"box {name} = {_elements(size, lowered.buffer_origins[buffer].shape)}"
                for (name, buffer), size in zip(lowered.unstated_boxes, sizes, strict=True)
            ]
            return Fix(f"Declare {', '.join(boxes)}", (comments_above(subject, *boxes),))
    return None


def _elements(size: int, shape: Shape) -> str:
    """An array of bytes is taken to hold the commonest elements, those of 16 bits."""
    while shape.element:
        shape = shape.element
    width = shape.size if shape.size in (4, 8) else 2
    return f"{size // width} of {'f' if shape.is_float else 'u'}{8 * width}"
