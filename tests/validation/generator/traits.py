"""Which impl, default, constant or associated type a use means."""

from tests.validation.generator.writer import PARAMETERS, block, listed, mix

_SCALARS = {
    "u8": "1u8",
    "u32": "2u32",
    "i32": "3i32",
    "usize": "4usize",
    "f32": "5f32",
    "bool": "true",
    "()": "()",
}
# The type and the value, around a type and a value.
_WRAPPERS = (
    ("Option<{}>", "Some({})"),
    ("({},)", "({},)"),
    ("({}, u64)", "({}, 0u64)"),
    ("[{}; 1]", "[{}]"),
    ("Result<{}, u8>", "Ok::<_, u8>({})"),
    ("Cell<{}>", "Cell::new({})"),
    ("num::Wrapping<{}>", "num::Wrapping({})"),
    ("ops::RangeTo<{}>", "(..{})"),
    ("&'static {}", "(const {{ &{} }})"),
)


def impls(w):
    """One trait with defaults, implemented for several types, each of which overrides some."""
    trait = w.name("Tr")
    w.declare(
        f"pub trait {trait} {{",
        f"    const W: u32 = {w.small()};",
        "    type Out;",
        f"    {w.inlining()}fn get(&self, x: u32) -> u32 {{ {mix('x', 'Self::W')} }}",
        f"    {w.inlining()}fn make() -> u32 {{ {mix('Self::W', '(size_of::<Self::Out>() as u32)')} }}",
        "}",
    )
    bases = [*w.random.sample(sorted(_SCALARS.items()), 2), _nominal(w)]
    for text, _ in bases:
        _implement(w, trait, text)
    implemented = list(bases)
    for wrapper, wrap in w.random.sample(_WRAPPERS, 2):
        inner = w.random.sample(bases, 2)
        if w.chance(0.5):
            _implement(w, trait, wrapper.format("T"), is_generic=True)
        else:
            for text, _ in inner:
                _implement(w, trait, wrapper.format(text))
        implemented += [(wrapper.format(text), wrap.format(value)) for text, value in inner]
    return mix(*(_use(w, trait, *each) for each in w.random.sample(implemented, w.pick(2, 3))))


def _nominal(w):
    name = w.name("S")
    if w.chance(0.6):
        w.declare(f"pub struct {name};")
        return name, name
    w.declare(f"pub struct {name}<const K: usize>;")
    return f"{name}<2>", f"{name}::<2>"


def _implement(w, trait, text, is_generic=False):
    out = w.pick("u8", "u64", "[u16; 3]", "(u8, u32)", "Self", *["(T::Out, T::Out)"] * is_generic)
    overrides = (
        f"const W: u32 = {w.small()}{' + 3 * T::W' * is_generic};",
        f"{w.inlining()}fn get(&self, x: u32) -> u32 {{ x ^ {w.small()}{' ^ T::make()' * is_generic} }}",
        f"{w.inlining()}fn make() -> u32 {{ {w.small()}{' + T::W' * is_generic} }}",
    )
    members = " ".join([f"type Out = {out};", *(each for each in overrides if w.chance(0.5))])
    if is_generic:
        head = w.pick(f"impl<T: {trait}> {trait} for {text}", f"impl<T> {trait} for {text} where T: {trait}")
        w.declare(f"{head} {{ {members} }}")
        return
    macro = f"implement_{trait}"
    definition = (
        f"macro_rules! {macro} {{ ($t:ty, $($member:tt)*) => {{ impl {trait} for $t {{ $($member)* }} }} }}"
    )
    match w.random.randrange(6):
        case 0 | 1:
            w.declare(*[definition] * (definition not in w.items), f"{macro}!({text}, {members});")
        case 2:
            w.declare(f"const _: () = {{ impl {trait} for {text} {{ {members} }} }};")
        case 3:
            alias = w.name("A")
            w.declare(f"pub type {alias} = {text};", f"impl {trait} for {alias} {{ {members} }}")
        case _:
            w.declare(f"impl {trait} for {text} {{ {members} }}")


def _use(w, trait, text, value):
    member = w.pick("T::W", "T::make()", "T::get(v, a)", "(size_of::<T::Out>() as u32)")
    match w.random.randrange(7):
        case 0:
            return member.replace("T::", f"<{text} as {trait}>::").replace("(v,", f"(&{value},")
        case 1:
            return f"(<{text} as {trait}>::make as fn() -> u32)()"
        case 2:
            name = w.function(f"(v: &impl {trait}, a: u32) -> u32", "v.get(a)")
            return f"{name}(&{value}, {w.operand()})"
        case 3 | 4:
            blanket = w.name("Blanket")
            w.declare(f"pub trait {blanket} {{ fn ask(&self, a: u32) -> u32; }}")
            method = f"{w.inlining()}fn ask(&self, a: u32) -> u32 {{ let v = self; {member} }}"
            w.declare(f"impl<T: {trait}> {blanket} for T {{ {method} }}")
            return f"{blanket}::ask(&{value}{w.pick('', f' as &dyn {blanket}')}, {w.operand()})"
    name = w.function(f"<T: {trait}>(v: &T, a: u32) -> u32", member)
    return f"{name}::<{text}>(&{value}, {w.operand()})"


def overloads(w):
    """Members of one name: inherent, from two traits, from one trait twice, and through `Deref`."""
    own, inner, first, second = w.name("S"), w.name("S"), w.name("Tr"), w.name("Tr")

    def members(visibility=""):
        method = f"fn get(&self) -> u32 {{ {w.small()} }}"
        return f"{{ {visibility}const W: u32 = {w.small()}; {w.inlining()}{visibility}{method} }}"

    w.declare(
        f"pub struct {inner};",
        f"pub struct {own}<T>(pub {inner}, pub T);",
        f"pub trait {first} {members()}",
        f"pub trait {second}<X = Self> {members()}",
        f"impl {inner} {members('pub ')}",
        *(f"impl {own}<{kind}> {members('pub ')}" for kind in ("u8", "u16")),
        f"impl<T> ops::Deref for {own}<T> {{ type Target = {inner};",
        f"    fn deref(&self) -> &{inner} {{ &self.0 }} }}",
    )
    bounds = [first, second, f"{second}<u8>", f"{second}<[u8; 2]>", f"{second}<[u8; 3]>"]
    w.declare(*(f"impl {bound} for {own}<u8> {w.pick('{}', members(), members())}" for bound in bounds))
    uses = [f"{own}({inner}, 0{kind}).get()" for kind in ("u8", "u16", "u32")]
    uses += [f"{own}::<{kind}>::W" for kind in ("u8", "u16")]
    uses += [f"<{own}<u8> as {bound}>::{w.pick('W', f'get(&{own}({inner}, 0))')}" for bound in bounds]
    return mix(*w.random.sample(uses, 4))


def core_traits(w):
    """`core` calls back into the program."""
    name = w.name("S")
    x, y = (f"{name}({w.operand()})" for _ in range(2))
    k = w.small()
    derives, trait, members, use = w.pick(
        (
            "",
            "ops::Add",
            f"type Output = u32; @fn add(self, o: Self) -> u32 {{ self.0 ^ o.0 ^ {k} }}",
            f"({x} + {y})",
        ),
        (
            "",
            "ops::Shl<u8>",
            f"type Output = u32; @fn shl(self, o: u8) -> u32 {{ self.0 ^ {k} }}",
            f"({x} << 2)",
        ),
        ("", "ops::Index<u32>", f"type Output = u32; @fn index(&self, i: u32) -> &u32 {{ &{k} }}", f"{x}[b]"),
        ("", "From<u32>", f"@fn from(x: u32) -> Self {{ Self(x ^ {k}) }}", f"Into::<{name}>::into(a).0"),
        ("", "Default", f"@fn default() -> Self {{ Self({k}) }}", f"<(u8, {name})>::default().1.0"),
        (
            "",
            "Default",
            f"@fn default() -> Self {{ Self({k}) }}",
            f"({{ let mut v = {x}; mem::take(&mut v); v.0 }})",
        ),
        ("", "Clone", f"@fn clone(&self) -> Self {{ Self(self.0 ^ {k}) }}", f"Some({x}).clone().unwrap().0"),
        ("", "Clone", f"@fn clone(&self) -> Self {{ Self(self.0 ^ {k}) }}", f"(1u8, {x}).clone().1.0"),
        (
            "",
            "PartialEq",
            "@fn eq(&self, o: &Self) -> bool { self.0 != o.0 }",
            f"((Some({x}) != Some({y})) as u32)",
        ),
        (
            "PartialEq, Eq, PartialOrd, Ord",
            "AsRef<u32>",
            "@fn as_ref(&self) -> &u32 { &self.0 }",
            f"(*{x}.max({y}).as_ref())",
        ),
    )
    w.declare(f"#[derive({derives})] pub struct {name}(pub u32);")
    w.declare(f"impl {trait} for {name} {{ {members.replace('@', w.inlining())} }}")
    return use


def const_generics(w):
    """A parameter has the name of a constant that the functions beside it use."""
    name, holder = w.name("N"), w.name("S")
    w.declare(f"pub const {name}: usize = {w.small()};")
    plain = w.function("() -> u32", f"({name} + size_of::<[u8; {name}]>()) as u32")
    w.declare(
        f"pub struct {holder}<T, const {name}: usize = {w.small()}>(pub [T; {name}]);",
        f"impl<T, const K: usize> {holder}<T, K> {{ pub const W: usize = K * size_of::<T>() + {name}; }}",
    )
    kind, argument = w.pick(
        ("bool", "true"), ("i8", f"-{w.small()}"), ("char", "'q'"), ("u128", "{ 5 << 70 | 3 }")
    )
    uses = [
        f"({name} as u32)",
        "(M as u32)",
        f"{plain}()",
        f"(size_of::<{holder}<u16, {name}>>() as u32)",
        f"(size_of::<{holder}<u8>>() as u32)",
        f"({holder}::<u32, {name}>::W as u32)",
        f"(const {{ {name} as u32 + 1 }})",
        f"(|| {name} as u32)()",
        w.operand(),
    ]
    signature = f"<const {name}: usize, const M: {kind}>({PARAMETERS}) -> u32"
    generic = w.function(signature, block(mix(*w.random.sample(uses, 4))))
    lengths = w.random.sample([w.small(), name, f"{{ {name} + 1 }}"], 2)
    return mix(*(f"{generic}::<{listed([length, argument])}>(a, b)" for length in lengths))
