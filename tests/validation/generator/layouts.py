"""Sizes, alignments, offsets and bytes of random types, and their values in memory and in constants."""

from tests.validation.generator.types import Types
from tests.validation.generator.writer import block, mix, unsafe


def sizes(w):
    kind = Types(w).any(w.pick(1, 2, 2))
    text = w.pick(kind.text, kind.text, f"Option<{kind.text}>")
    measure = mix("(size_of::<T>() as u32)", "(align_of::<T>() as u32)")
    match w.random.randrange(4):
        case 0:
            return f"{w.function('<T>() -> u32', measure)}::<{text}>()"
        case 1:
            return block(
                f"let v = {kind.value()};", mix("(size_of_val(&v) as u32)", "(align_of_val(&v) as u32)")
            )
        case 2:
            slots = f"let v = [const {{ mem::MaybeUninit::<{text}>::uninit() }}; 2];"
            return block(slots, unsafe("v.as_ptr().add(1).byte_offset_from(v.as_ptr()) as u32"))
    return measure.replace("<T>", f"<{text}>")


def offsets(w):
    kind = _with_fields(w)
    paths = [path for path, _ in kind.paths()][:6]
    if w.chance(0.5):
        return mix(*(f"(mem::offset_of!({kind.text}, {path}) as u32)" for path in paths))
    distances = (unsafe(f"(&raw const (*p).{path}).byte_offset_from(p) as u32") for path in paths)
    return block(
        f"let v = mem::MaybeUninit::<{kind.text}>::uninit();", "let p = v.as_ptr();", mix(*distances)
    )


def field_bytes(w):
    """Writes fields one by one over zeroes, so that every byte may be read."""
    kind = _with_fields(w)
    dense = [(path, field) for path, field in kind.paths() if field.is_dense][:4]
    return block(
        f"let mut v = mem::MaybeUninit::<{kind.text}>::uninit();",
        "let p = v.as_mut_ptr();",
        "unsafe { p.write_bytes(0, 1) };",
        *(f"unsafe {{ (&raw mut (*p).{path}).write_unaligned({field.value()}) }};" for path, field in dense),
        f"let size = size_of::<{kind.text}>();",
        "let byte = |i: usize| if size == 0 { 0 } else { unsafe { *p.cast::<u8>().add(i % size) as u32 } };",
        mix(*(f"byte({at})" for at in (0, *w.random.sample((1, 2, 4, 6, 8, 12, 16, 24), 3)))),
    )


def enum_bytes(w):
    """The tag of an enum that has a `repr`, or the value that fills a niche."""
    types = Types(w)
    if w.chance(0.4):
        kind = types.enum(0)
        if kind.tag is None:
            return block(
                f"let (x, y) = ({kind.value()}, {kind.value()});",
                "(mem::discriminant(&x) == mem::discriminant(&y)) as u32",
            )
        return block(f"let v = {kind.value()};", unsafe(f"*(&raw const v).cast::<{kind.tag}>() as u32"))
    kind = types.with_niche()
    for _ in w.some(1, min(kind.niches, 3)):
        kind = types.option(0, kind)
    return block(
        f"let v: {kind.text} = {kind.value()};",
        f"let bytes: [u8; size_of::<{kind.text}>()] = unsafe {{ mem::transmute(v) }};",
        mix("(bytes[0] as u32)", "(bytes[bytes.len() / 2] as u32)", "(bytes[bytes.len() - 1] as u32)"),
    )


def values(w):
    """A value is passed, swapped or copied as bytes, and then read."""
    kind = Types(w).any(w.pick(1, 1, 2))
    text, value = kind.text, kind.value()
    match w.random.randrange(5):
        case 0:
            return kind.digest(f"{w.function('<T>(x: T) -> T', 'x')}::<{text}>({value})")
        case 1:
            swap = f"let (mut x, mut y): ({text}, {text}) = ({value}, {kind.value()});"
            return block(swap, f"if {w.condition()} {{ mem::swap(&mut x, &mut y) }}", kind.digest("x"))
        case 2:
            return block(
                f"let mut bytes = [0u8; size_of::<{text}>() + 1];",
                f"let p = bytes[1..].as_mut_ptr().cast::<{text}>();",
                f"unsafe {{ p.write_unaligned({value}) }};",
                kind.digest(unsafe("p.read_unaligned()")),
            )
        case 3:
            return block(
                f"let (x, mut y) = ({value}, mem::MaybeUninit::<{text}>::uninit());",
                "unsafe { ptr::copy_nonoverlapping(&x, y.as_mut_ptr(), 1) };",
                kind.digest(unsafe("y.assume_init()")),
            )
    return f"{w.function(f'(v: {text}) -> u32', kind.digest('v'))}({value})"


def constants(w):
    kind, name = Types(w, is_constant=True).any(w.pick(1, 1, 2)), w.name("C")
    text, value = kind.text, kind.value()
    match w.random.randrange(6):
        case 0:
            w.declare(f"pub const {name}: {text} = {value};")
            return kind.digest(name)
        case 1:
            w.declare(f"pub const fn {name}() -> {text} {{ {value} }}")
            return kind.digest(f"(const {{ {name}() }})")
        case 2:
            w.declare(f"pub trait {name}: Sized {{ const VALUE: Self; }}")
            w.declare(f"impl {name} for {text} {{ const VALUE: Self = {value}; }}")
            return kind.digest(f"{w.function(f'<T: {name}>() -> T', 'T::VALUE')}::<{text}>()")
        case 3:
            w.declare(f"pub const {name}: &[{text}] = &[{value}, {kind.value()}];")
            return kind.digest(unsafe(f"ptr::read(&{name}[{w.index(2)}])"))
    shared = w.name("Shared")
    w.declare(f"pub struct {shared}<T>(pub T);", f"unsafe impl<T> Sync for {shared}<T> {{}}")
    w.declare(f"pub static {name}: {shared}<[{text}; 2]> = {shared}([{value}, {kind.value()}]);")
    return kind.digest(unsafe(f"ptr::read(&{name}.0[{w.index(2)}])"))


def _with_fields(w):
    types = Types(w)
    return w.pick(types.struct, types.struct, types.tuple)(w.pick(0, 1))
