"""Which destructors run, and in what order. Each writes its number to a log, which is the result."""

from tests.validation.generator.types import Type, Types
from tests.validation.generator.writer import block, mix, unsafe


def destructors(w):
    guards = [_guard(w) for _ in w.some(1, 2)]
    if w.chance(0.3):
        guards.append(_owner(w, guards[0]))
    types = Types(w, leaves=guards)
    kinds = [w.pick(w.pick(*guards), types.any(1)) for _ in w.some(1, 3)]
    declarations = [f"let mut v{at}: {kind.text} = {kind.value()};" for at, kind in enumerate(kinds)]
    fates = [f"{_fate(w, f'v{at}', kind)} {_note(w.small())}" for at, kind in enumerate(kinds)]
    w.random.shuffle(fates)
    return block(
        "let mut total = 1u32;", "let log = &raw mut total;", "'scope: {", *declarations, *fates, "}", "total"
    )


def _note(value, log="log"):
    return f"unsafe {{ *{log} = {mix(f'*{log}', value)} }};"


def _dropping(w, head, value):
    return f"{head} {{ {w.inlining()}fn drop(&mut self) {{ {_note(value, 'self.0')} }} }}"


def _guard(w):
    name = w.name("G")
    parameters, arguments, given, shown = w.pick(
        ("", "", "", f"{w.small()}"),
        ("", "", "", f"{w.small()}"),
        ("<const K: u32>", "<K>", f"<{w.small()}>", "K"),
    )
    w.declare(f"pub struct {name}{parameters}(pub *mut u32, pub u32);")
    w.declare(_dropping(w, f"impl{parameters} Drop for {name}{arguments}", f"(self.1 ^ {shown})"))
    path = f"{name}::{given}" if given else name
    return Type(
        name + given, lambda: f"{path}(log, {w.small()})", lambda value: f"({{ let g = {value}; g.1 }})"
    )


def _owner(w, guard):
    """Its own destructor runs before that of its field."""
    name = w.name("G")
    w.declare(f"pub struct {name}<T>(pub *mut u32, pub T);")
    w.declare(_dropping(w, f"impl<T> Drop for {name}<T>", "(size_of::<T>() as u32)"))
    return Type(
        f"{name}<{guard.text}>",
        lambda: f"{name}(log, {guard.value()})",
        lambda value: f"({{ let g = {value}; g.1.1 }})",
    )


def _fate(w, v, kind):
    """Statements that move, replace or leave the variable `v`."""
    condition = w.condition()
    match w.random.randrange(9):
        case 0:
            sink = w.function("<T>(x: T, keep: bool)", "if keep { mem::forget(x) }")
            return f"{sink}({v}, {condition});"
        case 1:
            caller = w.function("(f: impl FnOnce(), call: bool)", "if call { f() }")
            return f"{caller}(move || {{ {w.pick(f'let _used = &{v};', f'drop({v});')} }}, {condition});"
        case 2:
            return f"let read = {kind.digest(v)}; {_note('read')}"
        case 3 if kind.fields:
            return f"if {condition} {{ drop({v}.{w.pick(*kind.fields)[0]}); }}"
        case 4:
            return _deferred(w)
        case 5:
            erased = w.name("Erased")
            w.declare(f"pub trait {erased} {{}}", f"impl<T> {erased} for T {{}}")
            target = w.pick(f"[{kind.text}; 1]", f"[{kind.text}]", f"dyn {erased}")
            dropped = unsafe(f"ptr::drop_in_place::<{target}>(&raw mut *kept)")
            return f"let mut kept = mem::ManuallyDrop::new([{v}]); {dropped};"
    return w.pick(
        "",
        "let _ = {v};",
        "{v};",
        "if {c} {{ drop({v}); }}",
        "if {c} {{ break 'scope; }}",
        "{v} = {new};",
        "if {c} {{ drop({v}); }} {v} = {new};",
        "let late; if {c} {{ late = {v}; }}",
        "let old = mem::replace(&mut {v}, {new});",
        "let (_, kept) = ({new}, {v});",
        "let kept = &{new};",
        "let mut slot = Some({v}); if {c} {{ slot.take(); }}",
        "let kept = {c}.then_some({v});",
        "let kept = Some({v}).filter(|_| {c});",
        "let never = move || {{ let _used = &{v}; }};",
        "for each in [{v}, {new}] {{ if {c} {{ break; }} }}",
        "for _ in 0..2 {{ {v} = {new}; }}",
        "unsafe {{ ptr::write(&mut {v}, {new}) }};",
    ).format(v=v, c=condition, new=kind.value())


def _deferred(w):
    """Each use of the macro declares another type, at the same place in the source."""
    macro = w.name("defer")
    w.declare(
        f"macro_rules! {macro} {{ ($($body:tt)*) => {{ let _guard = {{",
        "    struct Deferred<F: FnMut()>(F);",
        "    impl<F: FnMut()> Drop for Deferred<F> { fn drop(&mut self) { (self.0)() } }",
        "    Deferred(move || { $($body)* })",
        "}; } }",
    )
    return " ".join(f"{macro}!({_note(w.small())});" for _ in w.some(1, 2))
