"""All that is known about one compiled crate, for all its kernels."""

import re
from collections.abc import Iterator
from functools import cached_property

from cuq_lsp.base.graphs import reachable
from cuq_lsp.ir.module import Function, Kind
from cuq_lsp.lower.errors import CannotLower
from cuq_lsp.lower.program.builtin_types import PRIMITIVE_NAMES
from cuq_lsp.lower.program.debug_types import DebugTypes
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.program.instances import Instances
from cuq_lsp.lower.program.libraries import Libraries
from cuq_lsp.lower.program.pairing import Pairing
from cuq_lsp.lower.program.probes import Probes
from cuq_lsp.lower.program.resolver import Resolver
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.ptx import Copy, NotModelled, copies_reached
from cuq_lsp.mir.body import Body
from cuq_lsp.mir.crate import last_name
from cuq_lsp.mir.types import LOCAL, Path
from cuq_lsp.rust import BuildFailed, Compiled, CompileError, Dialect
from cuq_lsp.rust.compiler import emit_ptx
from cuq_lsp.rust.declarations import ValueDeclaration

# A static, assembly, or a call of anything but `core`.
_BEYOND_CORE = re.compile(r"\((?:extern )?static: |asm!\(|\{(?!core::)[^{}]*\}\)\(|syncthreads|atomic_")

_FIXED_ADDRESS = re.compile(r"inttoptr \(i64 -?\d{5}")  # a smaller number is a dangling pointer


class Program:
    def __init__(self, compiled: Compiled, libraries: Libraries) -> None:
        if namesakes := PRIMITIVE_NAMES & compiled.index.root_items("struct_item", "enum_item", "union_item"):
            raise CannotLower(
                f"its crate has a type named `{min(namesakes)}`, which MIR prints like Rust's own"
            )
        self.compiled = compiled
        self.libraries = libraries
        self.module = compiled.ir
        debug = DebugTypes(self.module)
        resolver = Resolver(debug, lambda path: bool(libraries.local.named(path)))
        self.instances = Instances(compiled, libraries, debug, resolver)
        self.probes = Probes(compiled, libraries, self.instances, debug, resolver)
        self.types = Types(debug, resolver, self.probes.describe)
        self._pairings: dict[Instance, Pairing] = {}

    def pairing(self, instance: Instance) -> Pairing | None:
        """None for a body that has no IR."""
        if instance not in self._pairings and instance.function:
            self._pairings[instance] = Pairing(instance, instance.function, self.module, self.types)
        return self._pairings.get(instance)

    def is_users(self, symbol: str) -> bool:
        """Whether the user wrote the function, so that it is no primitive, whatever it is called."""
        function = self.module.functions.get(symbol)
        library = function and self.compiled.crates.get(function.item.crate)
        return function is not None and (
            library.is_editable if library else function.item.crate == self.module.crate
        )

    def static_declarations(self, path: Path) -> list[ValueDeclaration]:
        """Statics within methods may print alike, and then all are given."""
        name = last_name(path.plain)
        crate = self.libraries.crate(LOCAL if path.owner else path.segments[0].name, name)
        statics = [each for each in crate.under(name) if each.kind == "static"] if crate else []
        exact = [each for each in statics if path.plain.partition("::")[2] == each.name]
        spans = filter(None, (each.span for each in exact or statics))
        return list(filter(None, map(self.compiled.index.value_at, spans)))

    @property
    def panic_handler(self) -> Function | None:
        return self.module.panic_handler

    @cached_property
    def panics_have_effects(self) -> bool:
        """Whether the panic handler may touch what other threads can, or leave a barrier to them."""
        if self.panic_handler is None:
            return any(map(_has_effects, self._handlers_of_dependencies()))
        reached = reachable([self.panic_handler.symbol], self.module.mentions)
        functions = [found for symbol in reached if (found := self.module.functions.get(symbol))]
        effects = (each for function in functions for each in function.effects)
        if any(_FIXED_ADDRESS.search(each.text) for each in functions):
            return True
        return any(map(self.module.is_mutable, reached)) or any(
            each.kind in (Kind.ASSEMBLY, Kind.ATOMIC) or each.symbol.startswith("llvm.nvvm.bar")
            for each in effects
        )

    def shared_copies(self, kernel: str) -> list[Copy]:
        if self.compiled.backend.dialect is not Dialect.STOCK:
            raise NotModelled("only the backend knows how often it copies the declaration")
        if self._ptx is None:
            raise NotModelled("rustc emits no PTX for this crate")
        return copies_reached(self._ptx, kernel.rpartition("::")[2])

    def _handlers_of_dependencies(self) -> Iterator[Body]:
        """They are not in this crate's IR. Those of third parties are taken to stop the thread."""
        index, crates = self.compiled.index, self.compiled.crates
        files = (file for file, text in self.compiled.sources.items() if "panic_handler" in text)
        for function in (
            each
            for file in files
            for each in index.outline(file).functions
            if each.attribute("panic_handler")
        ):
            for name in (name for name, library in crates.items() if library.is_editable):
                crate = self.libraries.crate(name, function.name)
                yield from (
                    each
                    for each in (crate.under(function.name) if crate else ())
                    if each.span and function.span.contains(each.span)
                )

    @cached_property
    def _ptx(self) -> str | None:
        try:
            return emit_ptx(self.compiled, self.libraries.budget)
        except (CompileError, BuildFailed):
            return None


def _has_effects(handler: Body) -> bool:
    return bool(_BEYOND_CORE.search(handler.text))
