"""Pointer arithmetic and comparison. No result depends on where an object lies."""

from tests.validation.generator.arithmetic import folded, number
from tests.validation.generator.writer import block, listed, mix, unsafe

_LENGTH = 6


def pointer_arithmetic(w):
    kind = w.pick("u8", "u16", "u32", "u32", "u64")
    cells = listed(number(w, kind, 0) for _ in range(_LENGTH))
    lines = [f"let mut cells = [{cells}];", "let base = cells.as_mut_ptr();"]
    lines += [f"let {name} = {_inside(w, kind)};" for name in "pq"]
    lines += [f"unsafe {{ {_change(w, kind)} }};" for _ in w.some(0, 2)]
    return block(*lines, mix(*(unsafe(_observation(w, kind)) for _ in w.some(2, 3))))


def _inside(w, kind):
    """A pointer to one of the cells."""
    at, size = w.index(_LENGTH), f"size_of::<{kind}>()"
    return unsafe(
        w.pick(
            f"base.add({at})",
            f"base.add({_LENGTH}).sub({at} + 1)",
            f"base.add({_LENGTH - 1}).offset(-({at} as isize))",
            f"base.byte_add({at} * {size})",
            f"base.wrapping_sub(9).wrapping_add({at} + 9)",
            f"base.add({_LENGTH - 1}).wrapping_add({at}.wrapping_neg())",
            f"(base as usize + {at} * {size}) as *mut {kind}",
            f"base.map_addr(|x| x + {at} * {size})",
            f"&raw mut (*base.cast::<[[{kind}; 2]; 3]>())[{at} / 2][{w.index(2)}]",
        )
    )


def _change(w, kind):
    return w.pick(
        f"*p = {number(w, kind, 0)}",
        "*q ^= *p >> 1",
        "ptr::swap(p, q)",
        f"*p.cast::<u8>() = {w.small()}",
        f"q.write_volatile({w.small()})",
        f"p.write_bytes({w.small()}, 1)",
        "ptr::copy(base, base.add(1), 3)",
        "ptr::copy(base.add(2), base, 4)",
    )


def _observation(w, kind):
    return w.pick(
        folded(kind, "*p"),
        folded(kind, "q.read_volatile()"),
        f"(p {w.pick('==', '!=', '<', '<=', '>')} q) as u32",
        "p.offset_from(q) as u32",
        "(p as usize).wrapping_sub(q as usize) as u32",
        "p.cmp(&q) as u32",
        "p.is_null() as u32 + 2 * p.is_aligned() as u32",
        "(base..base.add(3)).contains(&p) as u32",
        f"base.cast::<u8>().add({w.index(3)}).cast::<u32>().read_unaligned()",
        "::core::slice::from_raw_parts(base, p.offset_from(base) as usize).last().map_or(9, |x| *x as u32)",
        "let (mut at, mut sum) = (base, 0u32); "
        f"while at {w.pick('!=', '<')} p {{ sum = {mix('sum', '*at as u32')}; at = at.add(1); }} sum",
    )


def identities(w):
    """Whether two references are to one object."""
    first, second, alias = w.name("C"), w.name("C"), w.name("C")
    w.declare(
        f"pub static {first}: [u32; 2] = [{w.small()}, 1];",
        f"pub static {second}: [u32; 2] = [2, {w.small()}];",
        f"pub static {alias}: &u32 = &{w.pick(first, second)}[{w.pick(0, 1)}];",
    )
    places = [f"&{first}[{w.index(2)}]", f"&{second}[{w.index(2)}]", alias, "&x", "&y.0", "&y.1"]
    left, right = (
        f"(if {w.condition()} {{ {w.pick(*pool)} }} else {{ {w.pick(*pool)} }})"
        for pool in [w.random.sample(places, 2)] * 2
    )
    compare = w.function("(p: &u32, q: &u32) -> u32", mix("(ptr::eq(p, q) as u32)", "*p", "*q"))
    return block(f"let (x, y) = ({w.operand()}, (a, b));", f"{compare}({left}, {right})")
