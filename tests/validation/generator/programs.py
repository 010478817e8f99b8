"""A seed gives one program: a module whose function `value` takes two numbers and returns one."""

from dataclasses import dataclass

from tests.validation.generator import callables, layouts, namesakes, pointers, traits
from tests.validation.generator.arithmetic import arithmetic
from tests.validation.generator.control_flow import control_flow
from tests.validation.generator.destructors import destructors
from tests.validation.generator.iterators import iterators
from tests.validation.generator.writer import PARAMETERS, PRELUDE, Writer

# With their weights.
_TOPICS = {
    arithmetic: 12,
    control_flow: 2,
    destructors: 12,
    iterators: 6,
    callables.closures: 4,
    callables.function_pointers: 3,
    callables.trait_objects: 3,
    layouts.constants: 5,
    layouts.enum_bytes: 3,
    layouts.field_bytes: 3,
    layouts.offsets: 4,
    layouts.sizes: 6,
    layouts.values: 4,
    namesakes.imports: 3,
    namesakes.library_names: 2,
    namesakes.repeated: 9,
    pointers.identities: 1,
    pointers.pointer_arithmetic: 5,
    traits.const_generics: 3,
    traits.core_traits: 2,
    traits.impls: 9,
    traits.overloads: 2,
}
# Few, so that kernels that fold to one store are equal, and share a cached result.
_INPUTS = ((0, 1), (7, 3), (0x9E3779B9, 0x7F4A7C15), (0x80000000, 0xFFFFFFFF), (0x12345678, 0xFEDCBA98))
# Some caller makes each true of the pointer arguments `p` and `q`, wherever the buffers lie.
_GUARDS = (
    "p == q",
    "p.wrapping_add(1) == q",
    "q < p",
    "!p.is_aligned()",
    "p.is_null()",
    "p as usize % 64 == 4",
)


@dataclass(frozen=True)
class Program:
    seed: int
    topics: tuple[str, ...]
    text: str
    inputs: tuple[int, int]
    guard: str | None  # what a kernel tests before it calls the program

    @property
    def entry(self):
        return f"p{self.seed}::value"


def generate(seed):
    w = Writer(seed, _TOPICS)
    expression = w.write(w.choose_topic())
    entry = f"{w.inlining()}pub fn value({PARAMETERS}) -> u32 {{\n{expression}\n}}"
    text = "\n".join([f"pub mod p{seed} {{", PRELUDE, *w.items, entry, "}\n"])
    inputs, guard = w.pick(*_INPUTS), w.pick(*_GUARDS) if w.chance(0.02) else None
    topics = (*dict.fromkeys(w.topics_used), *["pointer_arguments"] * bool(guard))
    return Program(seed, topics, text, inputs, guard)
