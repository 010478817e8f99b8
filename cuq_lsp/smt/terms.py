"""Integer terms as SMT-LIB text, folded where their operands are known.

Bit operations and floats are approximated. That is harmless where a model is only a launch to run.
"""

from cuq_lsp.kernel.evaluate import OPERATORS, wrap
from cuq_lsp.kernel.expr import Op

Term = int | str
Formula = bool | str

_BLASTED_BITS = 11  # enough for the index of a thread in its block
_WIDEST_SHIFT = 32
_RELATIONS = {Op.EQ: "=", Op.NE: "distinct", Op.LT: "<", Op.LE: "<="}
_TEMPLATES = {
    Op.ADD: "(+ {0} {1})",
    Op.SUB: "(- {0} {1})",
    Op.MUL: "(* {0} {1})",
    Op.DIV: "(div {0} {1})",
    Op.MOD: "(mod {0} {1})",
    Op.QUOT: "(ite (< {0} 0) (- (div (- {0}) {1})) (div {0} {1}))",
    Op.REM: "(ite (< {0} 0) (- (mod (- {0}) {1})) (mod {0} {1}))",
    Op.MIN: "(ite (< {0} {1}) {0} {1})",
    Op.MAX: "(ite (< {0} {1}) {1} {0})",
}


def text(term: Term) -> str:
    if isinstance(term, bool):
        return "true" if term else "false"
    return term if isinstance(term, str) else str(term) if term >= 0 else f"(- {-term})"


def binary(op: Op, left: Term, right: Term) -> Term:
    if isinstance(left, int) and isinstance(right, int) and (op is not Op.SHL or right <= 2 * _WIDEST_SHIFT):
        return OPERATORS[op](left, right)
    if op in _TEMPLATES:
        return _TEMPLATES[op].format(text(left), text(right))
    if op in _RELATIONS:
        return choose(relation(op, left, right), 1, 0)
    if op in (Op.BOTH, Op.EITHER):
        return choose((both if op is Op.BOTH else either)(truth(left), truth(right)), 1, 0)
    if op in (Op.SHL, Op.SHR):
        return binary(Op.MUL if op is Op.SHL else Op.DIV, left, _power_of_two(right))
    common = _common_bits(left, right)
    if op is Op.AND:
        return common
    return f"(- (+ {text(left)} {text(right)}) (* {1 if op is Op.OR else 2} {common}))"


def wrapped(bits: int, signed: bool, term: Term) -> Term:
    if isinstance(term, int):
        return wrap(bits, signed, term)
    lowest, modulus = -(1 << bits - 1) if signed else 0, 1 << bits
    folded = f"(+ {text(lowest)} (mod (- {term} {text(lowest)}) {modulus}))"
    return choose(within(lowest, term, lowest + modulus - 1), term, folded)


def relation(op: Op, left: Term, right: Term) -> Formula:
    if isinstance(left, int) and isinstance(right, int):
        return bool(OPERATORS[op](left, right))
    return f"({_RELATIONS[op]} {text(left)} {text(right)})"


def within(lowest: int, term: Term, highest: int) -> Formula:
    return both(relation(Op.LE, lowest, term), relation(Op.LE, term, highest))


def truth(term: Term) -> Formula:
    return relation(Op.NE, term, 0)


def choose(condition: Formula, then: Term, otherwise: Term) -> Term:
    if isinstance(condition, bool) or then == otherwise:
        return then if condition else otherwise
    return f"(ite {condition} {text(then)} {text(otherwise)})"


def negated(formula: Formula) -> Formula:
    return not formula if isinstance(formula, bool) else f"(not {formula})"


def both(*formulas: Formula) -> Formula:
    return _connected("and", True, formulas)


def either(*formulas: Formula) -> Formula:
    return _connected("or", False, formulas)


def _connected(name: str, neutral: bool, formulas: tuple[Formula, ...]) -> Formula:
    parts = [formula for formula in formulas if formula is not neutral]
    if any(isinstance(part, bool) for part in parts):
        return not neutral
    return f"({name} {' '.join(map(text, parts))})" if len(parts) > 1 else parts[0] if parts else neutral


def _power_of_two(exponent: Term) -> Term:
    power: Term = 1 << _WIDEST_SHIFT
    for candidate in reversed(range(_WIDEST_SHIFT)):
        power = choose(relation(Op.EQ, exponent, candidate), 1 << candidate, power)
    return power


def _common_bits(left: Term, right: Term) -> str:
    if isinstance(left, int):
        left, right = right, left
    if isinstance(right, int) and right < 0:
        return f"(- {text(left)} {_common_bits(left, ~right)})"
    if isinstance(right, int):
        parts = [f"(* {low} (mod (div {text(left)} {low}) {span}))" for low, span in _runs(right)]
    else:
        bit = "(= 1 (mod (div {} {}) 2))".format
        weights = (1 << position for position in range(_BLASTED_BITS))
        parts = [f"(ite (and {bit(left, each)} {bit(right, each)}) {each} 0)" for each in weights]
    return f"(+ 0 0 {' '.join(parts)})"


def _runs(mask: int) -> list[tuple[int, int]]:
    """For each run of ones, its lowest bit and 2 to the power of its length."""
    runs = []
    while mask:
        low = mask & -mask
        above = (mask + low) & -(mask + low)
        runs.append((low, above // low))
        mask &= -above
    return runs
