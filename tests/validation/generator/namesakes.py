"""Different items of one name: in modules, in blocks, behind imports, and beside those of `core`."""

from tests.validation.generator.writer import PARAMETERS, PRELUDE, block, mix

# Each is declared with a number, and then read.
_ITEMS = (
    ("pub const {name}: u32 = {k};", "{path}"),
    ("pub static {name}: [u32; 2] = [{k}, 1];", "{path}[(a & 1) as usize]"),
    ("#[inline(never)] pub fn {name}() -> u32 {{ {k} }}", "{path}()"),
    ("pub struct {name}(pub [u8; {k}]);", "(size_of::<({path}, u8)>() as u32)"),
    ("pub type {name} = [u16; {k}];", "(size_of::<Option<{path}>>() as u32)"),
    ("pub enum {name} {{ A = {k}, B }}", "({path}::B as u32)"),
    ("pub trait {name} {{ const W: u32 = {k}; }} impl {name} for u8 {{}}", "<u8 as {path}>::W"),
    ("pub struct {name}; impl {name} {{ pub const W: u32 = {k}; }}", "{path}::W"),
)
# Items that Cuq gives a meaning of their own when they come from elsewhere.
_LIBRARY_FUNCTIONS = (
    "vprintf",
    "_thread_idx_x",
    "_syncthreads",
    "size_of",
    "drop",
    "min",
    "transmute",
    "panic",
)
_LIBRARY_MODULES = ("core", "std", "intrinsics", "libm", "nvptx", "cuda_std")
_LIBRARY_TYPES = {"Range": "ops::Range", "Option": "Option", "Cell": "Cell", "Wrapping": "num::Wrapping"}


def repeated(w):
    """One topic twice. Its items get the same names both times, and other definitions."""
    topic, place = w.choose_topic(excluded=repeated), w.pick(_in_block, _in_module, _in_function)
    written = []
    for _ in range(2):
        with w.scope() as items:
            expression = w.write(topic)
        written.append(place(w, items, expression))
    return mix(*written)


def _in_block(_, items, expression):
    return block(*items, expression)


def _in_function(w, items, expression):
    return f"{w.function(f'({PARAMETERS}) -> u32', block(*items, expression), 'scope')}(a, b)"


def _in_module(w, items, expression):
    module = w.name("m")
    entry = f"{w.inlining()}pub fn entry({PARAMETERS}) -> u32 {{ {expression} }}"
    w.declare(f"pub mod {module} {{", PRELUDE, *items, entry, "}")
    return f"{module}::entry(a, b)"


def imports(w):
    """A name means the item of another module than the nearest one that declares it."""
    (declaration, use), name, module = w.pick(*_ITEMS), w.name("X"), w.name("m")

    def item(called=name):
        return declaration.format(name=called, k=w.small())

    imported = w.pick(
        f"pub use super::left::{name};",
        f"pub use super::right::inner::{name};",
        f"pub use super::right::Other as {name};",
        "pub use super::left::*;",
        f"pub use super::left::*; {item()}",
        f"use super::right as left; pub use left::{name};",
        f"pub use super::{name};",
    )
    inside = use.format(path=name)
    w.declare(
        f"pub mod {module} {{",
        item(),
        f"pub mod left {{ {item()} }}",
        f"pub mod right {{ {item()} {item('Other')} pub mod inner {{ {item()} }} }}",
        f"pub mod user {{ {imported}",
        f"    {w.inlining()}pub fn get(a: u32) -> u32 {{ {inside} }}",
        f"    pub struct Sized(pub [u8; {{ let a = 0u32; {inside.replace(f'{name}()', '1')} as usize }}]);",
        "} }",
    )
    uses = [f"{module}::user::get(a)", f"(size_of::<{module}::user::Sized>() as u32)"]
    uses += [use.format(path=f"{module}::{path}{name}") for path in ("", "user::", "left::")]
    uses.append(block(f"use {module}::right::{name} as Local;", use.format(path="Local")))
    return mix(*w.random.sample(uses, 3))


def library_names(w):
    module, inner = w.name("m"), w.pick(*_LIBRARY_MODULES)
    function, (kind, original) = w.pick(*_LIBRARY_FUNCTIONS), w.pick(*_LIBRARY_TYPES.items())
    w.declare(
        f"pub mod {module} {{ pub mod {inner} {{",
        f"    {w.inlining()}pub fn {function}(x: *mut u32, y: u32) {{ unsafe {{ *x ^= y ^ {w.small()} }} }}",
        f"    pub struct {kind}<T>(pub *mut u32, pub [T; {w.small() % 5}]);",
        f"    impl<T> Drop for {kind}<T> {{",
        f"        {w.inlining()}fn drop(&mut self) {{ unsafe {{ *self.0 ^= {w.small()} }} }}",
        "} } }",
    )
    path, holder = f"{module}::{inner}", w.name("S")
    w.declare(f"#[repr(C)] pub struct {holder}(pub {original}<u32>, pub u8);")
    return block(
        f"let mut x = {w.operand()};",
        f"{path}::{function}(&mut x, b);",
        f"{{ let _held = {path}::{kind}(&mut x, [0u16; _]); }}",
        mix("x", f"(size_of::<{holder}>() as u32)", f"(size_of::<{path}::{kind}<u32>>() as u32)"),
    )
