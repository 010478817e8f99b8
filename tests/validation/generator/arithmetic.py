"""Integer and float expressions of every width, with the meaning that they have in a release build."""

from tests.validation.generator.writer import block, mix

BITS = {f"{sign}{bits}": bits for bits in (8, 16, 32, 64, 128) for sign in "ui"} | {"usize": 64, "isize": 64}
INTEGERS = tuple(BITS)

_BINARY = (
    *(f"{{l}}.{kind}_{op}({{r}})" for kind in ("wrapping", "saturating") for op in ("add", "sub", "mul")),
    *(f"{{l}}.checked_{op}({{r}}).unwrap_or(7)" for op in ("add", "sub", "mul", "div", "rem")),
    *(f"({{l}}.overflowing_{op}({{r}}).1 as {{t}})" for op in ("add", "sub", "mul")),
    *(f"({{l}} {op} {{r}})" for op in "&|^^"),
    *(f"(({{l}} {op} {{r}}) as {{t}})" for op in ("<", "<=", "==")),
    "{l}.min({r})",
    "{l}.max({r})",
    "({l}.abs_diff({r}) as {t})",
    "({l}.cmp(&{r}) as {t})",
    "(num::Wrapping({l}) * num::Wrapping({r})).0",
    # None of these overflows.
    "({l} / 2 + {r} / 2)",
    "({l} % 11 * ({r} % 11))",
    "({{ let (x, y) = ({l}, {r}); (x | y) - (x & y) }})",
    "({{ let (x, y) = ({l} / 2, {r} / 2); if x < y {{ y - x }} else {{ x - y }} }})",
)
_UNARY = (
    "(!{l})",
    "{l}.wrapping_neg()",
    "{l}.swap_bytes()",
    "{l}.wrapping_pow(3)",
    "({l} / {k})",
    "({l} % {k})",
    "{l}.rem_euclid({k})",
    "{l}.div_euclid({k})",
    "{l}.clamp(3, {k} + 3)",
    "{t}::from_be_bytes({l}.to_le_bytes())",
    *(f"({{l}}.{count}() as {{t}})" for count in ("count_ones", "leading_zeros", "trailing_zeros")),
    "(match {l} {{ 0 => 5{t}, 1..={k} => 9, x if x % 2 == 0 => x, _ => 1 }})",
)
_SHIFTS = (
    *(f"({{l}} {op} {{r}})" for op in ("<<", ">>", "<<", ">>")),
    *(f"{{l}}.{op}({{r}} as u32)" for op in ("wrapping_shl", "wrapping_shr", "rotate_left", "rotate_right")),
    "{l}.checked_shl({r} as u32).unwrap_or(3)",
)


def arithmetic(w):
    kinds = [w.pick(*INTEGERS, "u32", "i32") for _ in w.some(1, 2)]
    return mix(*(folded(kind, number(w, kind, 3)) for kind in kinds))


def folded(kind, value):
    """A `u32` that depends on every bit of an integer."""
    if BITS[kind] <= 32:
        return f"({value} as u32)"
    parts = " ^ ".join(f"(x >> {shift}) as u32" for shift in range(29, BITS[kind], 29))
    return f"({{ let x: {kind} = {value}; x as u32 ^ {parts} }})"


def literal(w, kind):
    bits, is_signed = BITS[kind], kind[0] == "i"
    edge = 1 << w.random.randrange(bits)
    raw = w.pick(0, 1, w.small(), w.small(), -w.small(), edge, edge - 1, -edge, w.random.getrandbits(bits))
    half = 1 << bits - 1 if is_signed else 0
    value = (raw + half) % (1 << bits) - half
    return f"({value}{kind})" if value < 0 else w.pick(f"{value}{kind}", f"{value:#x}_{kind}")


def number(w, kind, depth):
    if not depth:
        return w.pick(literal(w, kind), *[f"({w.operand()} as {kind})"] * 2)
    left = number(w, kind, depth - 1)
    match w.random.randrange(12):
        case 0 | 1 | 2 | 3:
            return w.pick(*_BINARY).format(l=left, r=number(w, kind, w.random.randrange(depth)), t=kind)
        case 4 | 5:
            return w.pick(*_UNARY).format(l=left, k=w.small(), t=kind)
        case 6 | 7:
            return w.pick(*_SHIFTS).format(l=left, r=_distance(w, BITS[kind]))
        case 8 | 9:
            return f"({left} as {w.pick(*INTEGERS)} as {kind})"
        case 10:
            return _after_sign_mask(w, kind, left)
    return _through_float(w, kind, left)


def _distance(w, bits):
    """One in three may be past the width, where a release build masks it."""
    limit = w.pick(bits, bits, 2 * bits)
    computed = f"({w.operand()} % {limit})"
    return w.pick(
        f"{w.random.randrange(limit)}u32", computed, f"({computed} as {w.pick('u8', 'i32', 'u64')})"
    )


def _after_sign_mask(w, kind, value):
    """The key of a radix sort, and its distance from a bound that is seldom below it."""
    bits = BITS[kind]
    bound = (1 << bits) - (1 << w.random.randrange(bits - 7))
    flipped = w.pick(
        f"x ^ (sign | {1 << bits - 1:#x})", "x ^ sign", "(x ^ sign).wrapping_sub(sign)", "x & !sign"
    )
    return block(
        f"let x = {value} as u{bits};",
        f"let sign = ((x as i{bits}) >> {bits - 1}) as u{bits};",
        f"({bound:#x} - ({flipped})) as {kind}",
    )


def _through_float(w, kind, value):
    """No NaN is read as bits, since those differ between machines."""
    width = w.pick("f32", "f64")
    constant = f"{w.small() / 8 - 4}{width}"
    result = f"({value} as i64 as {width} {w.pick(*'+-*/')} {constant})"
    shown = w.pick(
        result, f"(-{result})", f"{result}.abs()", f"{result}.max(1.5).to_bits()", f"({result} < 9.0)"
    )
    # The nvptx64 backend cannot convert a float to 128 bits.
    return f"({shown} as {kind.replace('128', '64')} as {kind})"
