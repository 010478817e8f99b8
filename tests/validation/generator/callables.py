"""Closures, function items, function pointers and trait objects."""

from tests.validation.generator.writer import PARAMETERS, block, listed, mix


def closures(w):
    """Each changes or reads `state`, and reaches its call by another way."""
    lines = [f"let mut state = ({w.operand()}, [{w.operand()}, 2u32]);", "let mut total = 0u32;"]
    for _ in w.some(1, 3):
        bound = w.pick("Fn", "FnMut", "FnOnce")
        place = w.pick("state.0", "state.1[0]", f"state.1[{w.index(2)}]")
        effect = "" if bound == "Fn" else f"{place} ^= x >> 1; "
        closure = f"{w.pick('', 'move ')}|x: u32| {{ {effect}{mix(place, 'x', w.operand())} }}"
        lines.append(f"let result = {_called(w, closure, bound)};")
        lines.append(f"total = {mix('total', 'result')};")
    return block(*lines, mix("total", "state.0", "state.1[0]", "state.1[1]"))


def _called(w, callee, bound):
    signature, argument = f"{bound}(u32) -> u32", w.operand()
    calls = "f(x)" if bound == "FnOnce" else "let y = f(x); f(y)"
    match w.random.randrange(6):
        case 0:
            return block(f"let mut f = {callee};", f"let x = {argument};", calls)
        case 1 if bound != "FnOnce":
            return (
                f"{w.function(f'(f: &mut dyn {signature}, x: u32) -> u32', calls)}(&mut {callee}, {argument})"
            )
        case 2:
            return f"Some({argument}).map_or(0, {callee})"
        case 3:
            wrapper = w.function(f"(mut f: impl {signature}) -> impl FnOnce(u32) -> u32", "move |x| !f(x)")
            return f"{wrapper}({callee})({argument})"
    return f"{w.function(f'<F: {signature}>(mut f: F, x: u32) -> u32', calls)}({callee}, {argument})"


def function_pointers(w):
    generic = w.function("<T>(x: u32) -> u32", "x ^ size_of::<T>() as u32")
    callees = [
        w.function("(x: u32) -> u32", mix("x", f"{w.small()}")),
        f"{generic}::<u16>",
        f"{generic}::<[u8; {w.small()}]>",
        f"(|x: u32| x ^ {w.small()})",
        f"(|x: u32| x >> {w.small() % 9})",
        w.pick(
            "u32::swap_bytes", "u32::count_ones", "<u32 as ops::Not>::not", "::core::convert::identity::<u32>"
        ),
    ]
    chosen, pointer = w.random.sample(callees, 3), "fn(u32) -> u32"
    match w.random.randrange(5):
        case 0:
            name = w.name("TABLE")
            w.declare(f"pub {w.pick('const', 'static')} {name}: [{pointer}; 3] = [{listed(chosen)}];")
            return f"{name}[{w.index(3)}]({w.operand()})"
        case 1:
            chooser = w.function(
                f"({PARAMETERS}) -> {pointer}", f"if {w.condition()} {{ {chosen[0]} }} else {{ {chosen[1]} }}"
            )
            return f"{chooser}(a, b)({w.operand()})"
        case 2:
            name = w.name("S")
            w.declare(f"pub struct {name}(pub u32);")
            return f"({w.pick(name, f'{name} as fn(u32) -> {name}')})({chosen[0]}({w.operand()})).0"
    return _called(w, w.pick(chosen[0], f"({chosen[0]} as {pointer})"), w.pick("Fn", "FnMut", "FnOnce"))


def trait_objects(w):
    base, trait = w.name("Tr"), w.name("Tr")
    w.declare(
        f"pub trait {base} {{ fn id(&self) -> u32 {{ {w.small()} }} }}",
        f"pub trait {trait}: {base} {{ fn step(&mut self, x: u32) -> u32 {{ x ^ self.id() }} }}",
    )
    own = w.name("S")
    w.declare(f"pub struct {own}(pub u32, pub u64);")
    kinds = [
        (own, f"{own}(a, 2)", "self.0"),
        ("u32", "b", "*self"),
        ("(u32, u8)", "(b, 1u8)", "self.0"),
        ("[u32; 3]", "[a, b, 3]", "self[1]"),
        ("ops::Range<u32>", "(a..b)", "self.end"),
    ]
    chosen = w.random.sample(kinds, 2)
    for text, _, place in chosen:
        identity = f"{w.inlining()}fn id(&self) -> u32 {{ {place} ^ {w.small()} }}"
        step = f"{w.inlining()}fn step(&mut self, x: u32) -> u32 {{ {place} ^= x; {w.small()} }}"
        w.declare(f"impl {base} for {text} {{ {w.pick('', identity, identity)} }}")
        w.declare(f"impl {trait} for {text} {{ {w.pick('', step, step)} }}")
    uses = ["o.step(a)", "o.id()", f"(&*o as &dyn {base}).id()", "(size_of_val(o) as u32)"]
    user = w.function(f"(o: &mut dyn {trait}, a: u32) -> u32", mix(*w.random.sample(uses, 3)))
    either = f"{user}(if {w.condition()} {{ &mut x }} else {{ &mut y }}, b)"
    both = mix(f"{user}(&mut x, a)", f"{user}(&mut y, b)")
    return block(f"let (mut x, mut y) = ({chosen[0][1]}, {chosen[1][1]});", w.pick(either, both, both))
