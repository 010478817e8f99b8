"""Integer goals written as Python expressions over named unknowns."""

import ast
from functools import reduce

from cuq_lsp.kernel.expr import Binary, BitCount, Const, Count, Float, FloatOp, Op, Select, Var, Wrap

_OPERATORS = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUB,
    ast.Mult: Op.MUL,
    ast.FloorDiv: Op.DIV,
    ast.Mod: Op.MOD,
    ast.BitAnd: Op.AND,
    ast.BitOr: Op.OR,
    ast.BitXor: Op.XOR,
    ast.LShift: Op.SHL,
    ast.RShift: Op.SHR,
    ast.Eq: Op.EQ,
    ast.NotEq: Op.NE,
    ast.Lt: Op.LT,
    ast.LtE: Op.LE,
    ast.And: Op.BOTH,
    ast.Or: Op.EITHER,
}
_FUNCTIONS = {
    "u32": lambda a: Wrap(32, False, a),
    "i32": lambda a: Wrap(32, True, a),
    "u64": lambda a: Wrap(64, False, a),
    "ones": lambda a: Count(BitCount.ONES, a),
    "length": lambda a: Count(BitCount.LENGTH, a),
    "fadd": lambda a, b: Float(FloatOp.ADD, 32, a, b),
    **{op.value: lambda a, b, op=op: Binary(op, a, b) for op in (Op.MIN, Op.MAX, Op.QUOT, Op.REM)},
}


def goal(text, names=None):
    """Conditions separated by semicolons. `names` gathers the register of each unknown."""
    names = {} if names is None else names

    def convert(node):
        match node:
            case ast.Constant(value):
                return Const(value)
            case ast.Name(name):
                return names.setdefault(name, Var(len(names) + 1))
            case ast.UnaryOp(ast.USub(), ast.Constant(value)):
                return Const(-value)
            case ast.UnaryOp(ast.Not(), operand):
                return Binary(Op.EQ, convert(operand), Const(0))
            case ast.BinOp(left, op, right):
                return Binary(_OPERATORS[type(op)], convert(left), convert(right))
            case ast.BoolOp(op, values):
                return reduce(lambda a, b: Binary(_OPERATORS[type(op)], a, b), map(convert, values))
            case ast.Compare(left, ops, others):
                sides = [convert(side) for side in (left, *others)]
                links = [Binary(_OPERATORS[type(op)], *sides[at : at + 2]) for at, op in enumerate(ops)]
                return reduce(lambda a, b: Binary(Op.BOTH, a, b), links)
            case ast.IfExp(test, body, orelse):
                return Select(convert(test), convert(body), convert(orelse))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(convert, arguments))
        raise ValueError(ast.dump(node))

    return [convert(ast.parse(part.strip(), mode="eval").body) for part in text.split(";")]
