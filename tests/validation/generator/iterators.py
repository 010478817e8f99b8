"""Short chains of iterator adaptors, and the loops and folds that consume them."""

from tests.validation.generator.writer import block, listed, mix

# Each yields a few `u32`, and can run backwards.
_SOURCES = (
    "(0..a % 5)",
    "(b % 3..=4)",
    "(250..=255u8).map(u32::from)",
    "cells.into_iter()",
    "cells.iter().copied()",
    "cells[1..].iter().map(|x| x ^ 1)",
    "cells.chunks(3).map(|c| c[0] ^ c.len() as u32)",
    "cells.chunks_exact(2).map(|c| c[1])",
    "cells.windows(2).map(|c| c[0] ^ c[1])",
    "Some(a).into_iter()",
    'b"cuq".iter().map(|x| *x as u32)',
)
_ADAPTORS = (
    "map(|x| x ^ {k})",
    "filter(|x| x % 3 != 0)",
    "filter_map(|x| x.checked_sub({n}))",
    "enumerate().map(|(i, x)| x ^ i as u32)",
    "zip({k}u32..).map(|(x, y)| x ^ y)",
    "skip({n})",
    "take({n})",
    "step_by({n})",
    "take_while(|x| x % 5 != 4)",
    "skip_while(|x| x % 2 == 0)",
    "chain(iter::once({k}))",
    "scan(1u32, |s, x| {{ *s ^= x; Some(*s) }})",
    "peekable()",
    "fuse()",
)


def iterators(w):
    source = w.pick(*_SOURCES) + w.pick("", "", ".rev()") if w.chance(0.85) else _own_iterator(w)
    adaptors = [w.pick(*_ADAPTORS).format(k=w.small(), n=w.pick(1, 2, 3)) for _ in w.some(0, 2)]
    chain = ".".join([source, *adaptors])
    step = mix("sum", "x")
    consumed = w.pick(
        f"let mut sum = 1u32; for x in {chain} {{ sum = {step}; }} sum",
        f"let mut sum = 1u32; for x in {chain} {{ if x % 4 == 1 {{ continue; }} sum = {step}; }} sum",
        f"{chain}.fold(1u32, |sum, x| {step})",
        f"{chain}.map(|x| x >> 4).sum::<u32>()",
        f"{chain}.count() as u32",
        f"{chain}.{w.pick('max()', 'last()', 'nth(1)', 'find(|x| x % 2 == 1)')}.unwrap_or(9)",
        f"{chain}.position(|x| x % 2 == 1).map_or(9, |at| at as u32)",
        f"{chain}.{w.pick('any', 'all')}(|x| x % 3 == 1) as u32",
    )
    return block(f"let cells: [u32; 4] = [{listed(w.operand() for _ in range(4))}];", consumed)


def _own_iterator(w):
    """It may override a method that `core` calls, to another effect than the default has."""
    name = w.name("S")
    step = f"if self.0 == 0 {{ None }} else {{ self.0 -= 1; Some(self.0 ^ {w.small()}) }}"
    override = w.pick(
        "", "fn nth(&mut self, _: usize) -> Option<u32> { self.next() }", "fn count(self) -> usize { 42 }"
    )
    w.declare(
        f"pub struct {name}(pub u32);",
        f"impl Iterator for {name} {{ type Item = u32;",
        f"    {w.inlining()}fn next(&mut self) -> Option<u32> {{ {step} }} {override} }}",
    )
    return f"{name}(a % 3 + 2)"
