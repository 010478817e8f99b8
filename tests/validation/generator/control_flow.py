"""Functions with tangled branches, loops and jumps."""

from tests.validation.generator.writer import block, mix

_NUMBERS = ("p", "q", "r")


def control_flow(w):
    name = w.name("f")
    w.declare(w.inlining() + TangledFunction(w.random).write(name, depth=w.pick(1, 2)))
    words = (f"xs[{at}]" for at in (0, 1, 2, 3, 4, 5, 7))
    return block("let mut xs = [3u32; 14];", f"{name}(&mut xs, a, b);", mix(*words))


class TangledFunction:
    def __init__(self, random):
        self._random = random
        self._labels = 0

    def write(self, name, depth):
        return f"""pub fn {name}(xs: &mut [u32], a: u32, b: u32) {{
        let (mut p, mut q, mut r, mut flag, mut held, mut few) = (a, b, 1u32, false, None::<u32>, [0u32; 3]);
        let mut other = [5u32; 20];
        let (mut near, mut far) = (xs.as_mut_ptr(), other.as_mut_ptr());
        {self._body(depth, ())}
        xs[..6].copy_from_slice(&[p, q, r, flag as u32, held.unwrap_or(9), few[0] ^ few[1] ^ few[2]]);
        }}\n"""

    def _body(self, depth, loops):
        return "\n".join(self._statement(depth, loops) for _ in range(self._random.randint(1, 4)))

    def _statement(self, depth, loops):
        pick, number, condition = self._random.choice, self._number(2), self._condition()
        target = pick(_NUMBERS)
        if depth and self._random.random() < 0.45:
            return self._nested(depth - 1, loops, number, condition)
        choices = [
            f"{target} = {number};",
            f"{target} = {number};",
            f"(p, q, r) = (q, {number}, p);",
            f"flag = {condition};",
            f"held = ({condition}).then(|| {number});",
            f"if let Some(v) = held.take() {{ {target} = v; }}",
            f"few[({target} % 3) as usize] = {number};",
            f"unsafe {{ *near.add(6 + ({target} % 8) as usize) = {number} }};",
            f"*(if {condition} {{ &mut p }} else {{ &mut few[1] }}) ^= 3;",
            "core::mem::swap(&mut near, &mut far);",
            f"if {condition} && {self._condition()} {{ return; }}",
        ]
        choices += [
            f"if {condition} {{ {jump} {label}; }}" for label in loops for jump in ("break", "continue")
        ]
        return pick(choices)

    def _nested(self, depth, loops, number, condition):
        self._labels += 1
        label = f"'l{self._labels}"
        rounds = f"({number}) % 4"
        kind = self._random.choice(["if", "else", "match", f"0..{rounds}", f"(0..={rounds}).rev()", "[3, 1]"])
        if kind == "if":
            return f"if {condition} {{ {self._body(depth, loops)} }}"
        if kind == "else":
            return f"if {condition} {{ {self._body(depth, loops)} }} else {{ {self._body(depth, loops)} }}"
        if kind == "match":
            return (
                f"match {rounds} {{ 0 | 2 => {{ {self._body(depth, loops)} }} 1 => flag = true, _ => {{}} }}"
            )
        return f"{label}: for i in {kind} {{ r ^= i; {self._body(depth, (*loops, label))} }}"

    def _number(self, depth):
        pick = self._random.choice
        if not depth or self._random.random() < 0.3:
            return pick(
                [
                    *_NUMBERS,
                    *_NUMBERS,
                    "0u32",
                    "1u32",
                    "7u32",
                    "few[(q % 3) as usize]",
                    "(unsafe { *far.add(7) })",
                ]
            )
        left, right = self._number(depth - 1), self._number(depth - 1)
        method = pick(["wrapping_add", "wrapping_sub", "wrapping_mul", "min", "saturating_sub", "abs_diff"])
        return pick(
            [f"{left}.{method}({right})", f"({left} {pick('&|^')} {right})", f"(({left} as i8 / 3) as u32)"]
        )

    def _condition(self):
        left, right, pick = self._number(1), self._number(1), self._random.choice
        comparison = f"({left} {pick(['<', '<=', '==', '!=', '>'])} {right})"
        return pick([comparison, comparison, "flag", f"(!flag || {comparison})", "held.is_some()"])
