"""Random Rust kernels, beside a plain interpreter of the text that they were made from."""

import random
import re
from itertools import product

import pytest

from cuq_lsp.report.findings import CheckName, Verdict
from tests.support.checking import HEADER, alarms, check_file

pytestmark = pytest.mark.slow

BLOCK, TILE = 4, 6
SIZES = ("n", "n * m", "n + 1", "grid.x * 4", "m")
LAUNCHES = list(product(range(1, 4), range(7), range(4)))  # grid, n, m


class Fault(Exception):
    pass


def index(chance, names):
    a, b = chance.choice(names), chance.choice(names)
    forms = ("{a}", "{a}", "{a} + 1", "{a} * m + {b} % 2", "{a} / 2", "{a} % 4", "{a} + {b}", "{a} * 2")
    return chance.choice(forms).format(a=a, b=b)


def statements(chance, names, depth):
    """Each is (kind, text, ...), where the text is an expression in Rust and Python alike."""
    found = []
    for _ in range(chance.randint(1, 2)):
        kind = chance.choice(("access", "guarded", "guarded", "loop") if depth else ("access", "guarded"))
        at, buffer = index(chance, names), chance.choice(("stated", "stated", "free", "tile"))
        if kind == "access":
            found.append(("access", at, buffer))
        elif kind == "guarded":
            limit = {"stated": "size", "free": "n", "tile": str(TILE)}[buffer]
            test = f"{at} {chance.choice(('<', '<', '<', '<='))} {limit}"
            inner = statements(chance, names, depth - 1) if depth and chance.random() < 0.3 else []
            found.append(("if", test, [("access", at, buffer), *inner]))
        else:
            counter = f"k{depth}"
            body = statements(chance, (*names, counter), depth - 1)
            found.append(("loop", chance.choice(("n", "m", "3")), body, counter, chance.choice(("0", "t"))))
    return found


def rust(body):
    lines = []
    for kind, text, inner, *rest in body:
        if kind == "access":
            lines.append(f"{inner}.add(({text}) as usize).write_volatile(1);")
        elif kind == "if":
            lines.append(f"if {text} {{ {rust(inner)} }}")
        else:
            lines.append(f"for {rest[0]} in {rest[1]}..{text} {{ {rust(inner)} }}")
    return " ".join(lines)


def value(text, known):
    """No number here comes near 2^32, so Python's arithmetic is Rust's."""
    spelled = re.sub(
        r"(\w+|\([^()]*\))\.min\(", r"min(\1, ", text.replace("/", "//").replace("grid.x", "grid")
    )
    return eval(spelled.replace("free.len()", "free"), {"min": min}, known)


def run(body, known, lengths):
    for kind, text, inner, *rest in body:
        if kind == "access" and value(text, known) >= lengths[inner]:
            raise Fault(inner)
        if kind == "if" and value(text, known):
            run(inner, known, lengths)
        for counter in range(value(rest[1], known), value(text, known)) if kind == "loop" else ():
            run(inner, {**known, rest[0]: counter}, lengths)


def has_fault(size, body, needs):
    """In some small launch, with `free` as short as the needs allow."""
    for grid, n, m in LAUNCHES:
        launch = {"grid": grid, "n": n, "m": m}
        allowed = (k for k in range(200) if all(value(need, {**launch, "free": k}) for need in needs or ()))
        free = next(allowed, None) if needs is not None else 10**6
        lengths = {"stated": value(size, launch), "free": free, "tile": TILE}
        try:
            for block, t in product(range(grid), range(BLOCK)) if free is not None else ():
                run(body, {**launch, "t": t, "i": block * BLOCK + t, "size": lengths["stated"]}, lengths)
        except Fault:
            return True
    return False


def source(seed, size, body):
    return f"""
// cuq: block = {BLOCK}
// cuq: requires stated.len() == {size} && grid.x <= 1000
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn k{seed}(stated: *mut u32, free: *mut u32, n: u8, m: u8) {{ unsafe {{
    let tile: *mut u32;
    asm!(".shared .align 4 .b8 t{seed}[{4 * TILE}];", "cvta.shared.u64 {{}}, t{seed};", out(reg64) tile);
    let (n, m, t) = (n as u32, m as u32, _thread_idx_x());
    let (i, size) = (_block_idx_x() * {BLOCK} + t, {size.replace("grid.x", "_grid_dim_x()")});
    {rust(body)}
}} }}
"""


def test_no_kernel_with_a_fault_is_proved_and_each_small_fault_is_found(tmp_path):
    chances = {seed: random.Random(seed) for seed in range(40)}
    made = {seed: (each.choice(SIZES), statements(each, ("t", "i"), 2)) for seed, each in chances.items()}
    path = tmp_path / "random.rs"
    path.write_text(HEADER + "".join(source(seed, *each) for seed, each in made.items()))
    verdicts = []
    for kernel in check_file(path, (CheckName.BOUNDS,)).kernels:
        size, body = made[int(kernel.name[1:])]
        verdicts.append(kernel.verdict)
        assert all(found.confirmed for found in alarms(kernel))
        if kernel.verdict is Verdict.PROVED:
            assert not has_fault(size, body, kernel.needs), kernel.name
        if has_fault(size, body, None):
            assert kernel.verdict is Verdict.VIOLATION, (kernel.name, kernel.detail)
    assert min(map(verdicts.count, (Verdict.PROVED, Verdict.VIOLATION))) >= 8
