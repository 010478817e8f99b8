"""Lowers MIR's `asm!` terminator: evaluates its operands, runs its PTX and writes its results."""

from functools import reduce
from operator import or_

from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.interpreter.assembly import inline_ptx
from cuq_lsp.lower.interpreter.expressions import Evaluator
from cuq_lsp.lower.ptx import from_rust_template
from cuq_lsp.mir.syntax import Assembly
from cuq_lsp.mir.types import named

_OPTIONS = {"PURE": Attribute.PURE, "NOMEM": Attribute.NOMEM, "READONLY": Attribute.READONLY}


def lower_assembly(evaluator: Evaluator, assembly: Assembly) -> None:
    operands = dict(enumerate(assembly.operands))
    constants = {i: evaluator.number(each.constant).known for i, each in operands.items() if each.constant}
    if None in constants.values():
        raise Unmodelled("inline PTX with a constant that Cuq cannot evaluate")
    template = from_rust_template(assembly.template, {i: value or 0 for i, value in constants.items()})
    inputs = {i: evaluator.operand(each.input) for i, each in operands.items() if each.input}
    written = {i: each.output for i, each in operands.items() if each.writes}
    types = {i: evaluator.type_of(place) if place else named("u64") for i, place in written.items()}
    options = reduce(or_, (_OPTIONS.get(name, Attribute.NONE) for name in assembly.options), Attribute.NONE)
    results = inline_ptx(evaluator.machine, template, inputs, types, options)
    for index, place in written.items():
        if place:
            evaluator.places.write(place, results[index])
