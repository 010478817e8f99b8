"""Random types, each with a way to make a value and a way to read one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.validation.generator.arithmetic import INTEGERS, folded, literal, number
from tests.validation.generator.writer import block, listed, mix, unsafe

_TAGS = ("u8", "i8", "u16", "i32", "u64")


@dataclass(frozen=True)
class Type:
    text: str
    value: Callable[[], str]
    # Consumes a value, and gives a `u32` that depends on its variant and on all its fields.
    digest: Callable[[str], str]
    # By name; known only where `offset_of!` and a field expression can reach them.
    fields: tuple[tuple[str, "Type"], ...] = ()
    # Every byte of every value is initialised, and none is part of an address.
    is_dense: bool = False
    # How many `Option`s around it are still dense, at least.
    niches: int = 0
    # Holds a `repr(align)` type, which `repr(packed)` forbids.
    is_aligned: bool = False
    # The integer type that its first bytes hold, where a `repr` promises one.
    tag: str | None = None

    def paths(self):
        """Each field at any depth, such as `f1.0`, with its type."""
        for name, field in self.fields:
            yield name, field
            yield from ((f"{name}.{path}", inner) for path, inner in field.paths())


class Types:
    """Values are constant expressions if `is_constant`. `leaves` adds to the types that have no parts."""

    def __init__(self, w, is_constant=False, leaves=()):
        self._w = w
        self._is_constant = is_constant
        self._leaves = leaves

    def any(self, depth):
        if not depth:
            return self.leaf()
        makers = (self.struct, self.struct, self.struct, self.enum, self.enum, self.tuple, self.tuple)
        return self._w.pick(*makers, self.option, self.result, self.array, self.wrapper, self.alias)(
            depth - 1
        )

    def leaf(self):
        if self._leaves and self._w.chance(0.7):
            return self._w.pick(*self._leaves)
        makers = (self.integer,) * 6 + (self.with_niche,) * 3
        return self._w.pick(*makers, self.float, self.pointer, self.empty, self.union, self.range)()

    def _part(self, depth):
        return self.any(self._w.pick(0, depth))

    def _parts(self, depth, fewest, most):
        return [self._part(depth) for _ in self._w.some(fewest, most)]

    def _number(self, kind):
        return literal(self._w, kind) if self._is_constant else number(self._w, kind, 0)

    def _either(self, *values):
        """One of these values, which is sometimes chosen as the program runs."""
        if self._is_constant or self._w.chance(0.6):
            return self._w.pick(*values)()
        first, second = (self._w.pick(*values)() for _ in range(2))
        return f"(if {self._w.condition()} {{ {first} }} else {{ {second} }})"

    def integer(self, kind=None):
        kind = kind or self._w.pick(*INTEGERS, "u8", "u8", "u16", "u32", "u32", "u64")
        return Type(kind, lambda: self._number(kind), lambda value: folded(kind, value), is_dense=True)

    def float(self):
        kind, bits = self._w.pick(("f32", "u32"), ("f64", "u64"))
        return Type(
            kind,
            lambda: f"({self._number('i16')} as {kind})",
            lambda value: folded(bits, f"{kind}::to_bits({value})"),
            is_dense=True,
        )

    def with_niche(self):
        kind = self._w.pick("u8", "u16", "u32", "i64")
        text, value, reader, niches = self._w.pick(
            ("bool", lambda: f"({self._number('u8')} > 99)", "({} as u32)", 9),
            ("char", lambda: f"({self._number('u8')} as char)", "({} as u32)", 9),
            (
                f"num::NonZero<{kind}>",
                lambda: f"num::NonZero::new({self._number(kind)} | 1).unwrap()",
                "({}.get() as u32)",
                1,
            ),
        )
        scalar = Type(text, value, reader.format, is_dense=True, niches=niches)
        return self.fieldless_enum() if self._w.chance(0.35) else scalar

    def pointer(self):
        w = self._w
        if w.chance(0.35):
            name = w.function("(x: u32) -> u32", f"x ^ {w.small()}")
            return Type("fn(u32) -> u32", lambda: f"({name} as fn(u32) -> u32)", "({})(3)".format)
        text, value, reader = w.pick(
            ("&'static u16", f"(&{w.small()}u16)", "(*{} as u32)"),
            ("&'static [u8]", f"(&[{w.small()}u8, 2, 3] as &[u8])", "({}[0] as u32)"),
            ("&'static str", f'"{"x" * (w.small() % 7)}"', "({}.len() as u32)"),
            ("*const u8", "ptr::null::<u8>()", "({}.is_null() as u32)"),
        )
        return Type(text, lambda: value, reader.format)

    def empty(self):
        text, value = self._w.pick(
            ("()", "()"), ("PhantomData<u64>", "PhantomData::<u64>"), ("[u64; 0]", "[0u64; 0]")
        )
        return Type(text, lambda: value, lambda value: f"({{ let _ = {value}; 1u32 }})", is_dense=True)

    def range(self):
        kind = self._w.pick("u8", "u32", "u64")
        return Type(
            f"ops::Range<{kind}>",
            lambda: f"({self._number(kind)}..{self._number(kind)})",
            lambda value: block(f"let r = {value};", mix("(r.start as u32)", "(r.end as u32)")),
        )

    def union(self):
        """Only under `repr(C)` is another field read than was written."""
        w, name, size = self._w, self._w.name("U"), self._w.pick(2, 4, 8)
        is_c = w.chance(0.6)
        fields = f"pub whole: u{8 * size}, pub bytes: [u8; {size}], pub other: [u16; {w.small() % 6}]"
        w.declare(f"{'#[repr(C)] ' * is_c}pub union {name} {{ {fields} }}")
        read = f"bytes[{w.random.randrange(size)}]" if is_c else "whole"
        return Type(
            name,
            lambda: f"({name} {{ whole: {self._number(f'u{8 * size}')} }})",
            lambda value: unsafe(f"{value}.{read} as u32"),
        )

    def fieldless_enum(self):
        w, name = self._w, self._w.name("E")
        tag = w.pick(None, None, "C", *_TAGS)
        lowest = 0 if tag and tag[0] == "u" else -20
        # Each is far enough from the next for the variants that count up from it.
        discriminants = w.random.sample(range(lowest, 100, 10), w.random.randint(2, 5))
        variants = [
            f"V{at} = {value + 1}" if w.chance(0.6) or not at else f"V{at}"
            for at, value in enumerate(discriminants)
        ]
        if w.chance(0.3):
            variants = [variant.split()[0] for variant in variants]
        w.declare(f"{_repr(tag)}pub enum {name} {{ {listed(variants)} }}")
        values = [lambda at=at: f"{name}::V{at}" for at in range(len(variants))]
        return Type(name, lambda: self._either(*values), "({} as u32)".format, is_dense=True, niches=9)

    def tuple(self, depth):
        parts = self._parts(depth, 1, 4)
        return Type(
            f"({listed(part.text for part in parts)})",
            lambda: f"({listed(part.value() for part in parts)})",
            lambda value: block(f"let ({_bindings(parts)}) = {value};", _digests(parts)),
            tuple((str(at), part) for at, part in enumerate(parts)),
            is_aligned=_any_aligned(parts),
        )

    def array(self, depth):
        element = self._part(depth)
        parts = [element for _ in self._w.some(1, 3)]
        return Type(
            f"[{element.text}; {self._length(len(parts))}]",
            lambda: f"[{listed(part.value() for part in parts)}]",
            lambda value: block(f"let [{_bindings(parts)}] = {value};", _digests(parts)),
            is_dense=element.is_dense,
            is_aligned=element.is_aligned,
        )

    def _length(self, length):
        w = self._w
        if w.chance(0.6):
            return w.pick(str(length), f"{length:#x}", f"{length + 2} - 2", f"size_of::<[u8; {length}]>()")
        name = w.name("N")
        w.declare(f"pub const {name}: usize = {length};")
        return name

    def option(self, depth, inner=None):
        inner = inner or self._part(depth)
        some = [lambda: f"Some({inner.value()})"] * 2
        return Type(
            f"Option<{inner.text}>",
            lambda: self._either(lambda: f"None::<{inner.text}>", *some),
            lambda value: f"(match {value} {{ Some(p0) => {_digests([inner])}, None => 77u32 }})",
            is_dense=inner.niches > 0,
            niches=max(inner.niches - 1, 0),
            is_aligned=inner.is_aligned,
        )

    def result(self, depth):
        good, bad = self._parts(depth, 2, 2)
        text = f"Result::<{good.text}, {bad.text}>"
        return Type(
            text.replace("::", "", 1),
            lambda: self._either(
                lambda: f"{text}::Ok({good.value()})", lambda: f"{text}::Err({bad.value()})"
            ),
            lambda value: (
                f"(match {value} {{ Ok(p0) => {_digests([good])}, Err(p0) => !{_digests([bad])} }})"
            ),
            is_aligned=_any_aligned([good, bad]),
        )

    def wrapper(self, depth):
        """These hide a niche, or keep one."""
        inner = self._part(depth)
        choices = [("mem::ManuallyDrop", "into_inner"), ("mem::MaybeUninit", "assume_init")]
        # A static may hold no `Cell`.
        path, unwrap = self._w.pick(*choices, *[("Cell", "into_inner")] * (not self._is_constant))
        return Type(
            f"{path}<{inner.text}>",
            lambda: f"{path}::new({inner.value()})",
            lambda value: inner.digest(unsafe(f"{path}::{unwrap}({value})")),
            is_dense=inner.is_dense,
            is_aligned=inner.is_aligned,
        )

    def alias(self, depth):
        w, inner, name = self._w, self.any(depth), self._w.name("A")
        if w.chance(0.6):
            w.declare(f"pub type {name} = {inner.text};")
            return replace(inner, text=name)
        owner = w.pick("u8", "()", "Option<u32>", "[u16; 2]")
        w.declare(
            f"pub trait {name} {{ type Out; }}", f"impl {name} for {owner} {{ type Out = {inner.text}; }}"
        )
        return replace(inner, text=f"<{owner} as {name}>::Out")

    def struct(self, depth):
        w, name, parts = self._w, self._w.name("S"), self._parts(depth, 1, 4)
        alignment = w.pick("2", "8", "16", "0x20")
        reprs = [None, None, None, "C", "C", f"align({alignment})", f"C, align({alignment})"]
        reprs += [] if _any_aligned(parts) else ["packed", "C, packed", "C, packed(2)", "packed(4)"]
        chosen = w.pick(*reprs, *["transparent"] * (len(parts) == 1))
        generics, arguments, texts = self._generalised(parts)
        if w.chance(0.3):
            names, body = [str(at) for at in range(len(parts))], f"({listed(f'pub {t}' for t in texts)});"
        else:
            names = [f"f{at}" for at in range(len(parts))]
            body = f" {{ {listed(f'pub {n}: {t}' for n, t in zip(names, texts, strict=True))} }}"
        self._declare(f"{_repr(chosen)}pub struct", name, f"{generics}{body}")
        fields = tuple(zip(names, parts, strict=True))
        pattern = listed(f"{field}: p{at}" for at, field in enumerate(names))
        return Type(
            name + arguments,
            lambda: f"({name} {{ {listed(f'{field}: {part.value()}' for field, part in fields)} }})",
            lambda value: block(f"let {name} {{ {pattern} }} = {value};", _digests(parts)),
            fields,
            is_dense="packed" in (chosen or "").split(", ") and all(part.is_dense for part in parts),
            is_aligned="align" in (chosen or "") or _any_aligned(parts),
        )

    def _generalised(self, parts):
        """The parameters, the arguments and each part's text. The first part may become a parameter."""
        texts = [part.text for part in parts]
        if not parts or self._w.chance(0.7):
            return "", "", texts
        return "<T>", f"<{texts[0]}>", ["T", *texts[1:]]

    def _declare(self, head, name, rest):
        w = self._w
        if w.chance(0.85):
            w.declare(f"{head} {name}{rest}")
        else:
            macro = w.name("declare")
            w.declare(
                f"macro_rules! {macro} {{ ($name:ident) => {{ {head} $name{rest} }} }}", f"{macro}!({name});"
            )

    def enum(self, depth):
        w, name = self._w, self._w.name("E")
        variants = [self._parts(depth, 1, 2), *(self._parts(0, 0, w.pick(0, 2)) for _ in w.some(1, 3))]
        w.random.shuffle(variants)
        tag = w.pick(None, w.pick(*_TAGS))
        chosen = w.pick(tag, f"C, {tag}") if tag else w.pick(None, None, None, "C", "align(8)")
        step = w.pick(0, 7) if tag else 0
        declared = [
            f"V{at}({listed(part.text for part in parts)})" + f" = {step * (9 - at)}" * bool(step)
            for at, parts in enumerate(variants)
        ]
        is_partly_empty = not chosen and w.chance(0.2)
        self._declare(
            f"{_repr(chosen)}pub enum",
            name,
            f" {{ {listed(declared)} {'Never(Infallible)' * is_partly_empty} }}",
        )
        values = [
            lambda at=at, parts=parts: f"{name}::V{at}({listed(part.value() for part in parts)})"
            for at, parts in enumerate(variants)
        ]

        def digest(value):
            arms = (f"{name}::V{at}({_bindings(p)}) => {_digests(p)} ^ {at}" for at, p in enumerate(variants))
            return f"(match {value} {{ {listed(arms)} }})"

        is_aligned = chosen == "align(8)" or any(map(_any_aligned, variants))
        return Type(name, lambda: self._either(*values), digest, is_aligned=is_aligned, tag=tag)


def _repr(text):
    return f"#[repr({text})] " if text else ""


def _any_aligned(parts):
    return any(part.is_aligned for part in parts)


def _bindings(parts):
    return listed(f"p{at}" for at in range(len(parts)))


def _digests(parts):
    return mix(*(part.digest(f"p{at}") for at, part in enumerate(parts)))
