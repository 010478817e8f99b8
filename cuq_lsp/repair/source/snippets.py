"""Rust source text for a fence, a barrier or an ordering in each dialect, with the imports it needs."""

import re
from dataclasses import dataclass, field

from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.lower.backend import SCOPED_MODEL_SM
from cuq_lsp.repair.source.imports import Import, Path, visible_imports
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.repair.source.patch import ImportRequest, Patch
from cuq_lsp.rust import Compiled, Dialect

ATOMIC = ("core", "sync", "atomic")
_ASM = ("core", "arch", "asm")
_OXIDE_ASM = ("cuda_device", "ptx_asm")
_ASM_FEATURE = "asm_experimental_arch"
_ALL_LANES = "0xffffffff"
_DEVICE_FENCES = {
    Dialect.OXIDE: ("cuda_device", "threadfence"),
    Dialect.RUST_CUDA: ("cuda_std", "thread", "device_fence"),
}
_BLOCK_BARRIERS = {
    Dialect.STOCK: ("core", "arch", "nvptx", "_syncthreads"),
    Dialect.OXIDE: ("cuda_device", "thread", "sync_threads"),
    Dialect.RUST_CUDA: ("cuda_std", "thread", "sync_threads"),
}
_WARP_BARRIERS = {
    Dialect.OXIDE: ("cuda_device", "warp", "sync_mask"),
    Dialect.RUST_CUDA: ("cuda_std", "warp", "sync_warp"),
}
# cuda-oxide's functions for some instructions: the module, the call, and whether that is unsafe.
_OXIDE_CALLS: dict[tuple[str, ...], tuple[str, str, bool]] = {
    ("fence.proxy.async.shared::cta",): ("barrier", "fence_proxy_async_shared_cta()", True),
    ("cp.async.wait_all",): ("async_copy", "cp_async_wait_all()", True),
    ("cp.async.bulk.wait_group 0",): ("tma", "cp_async_bulk_wait_group(0)", False),
    ("cp.async.bulk.wait_group.read 0",): ("tma", "cp_async_bulk_wait_group_read(0)", False),
    ("tcgen05.wait::ld.sync.aligned",): ("tcgen05", "tcgen05_load_wait()", False),
    ("tcgen05.wait::st.sync.aligned",): ("tcgen05", "tcgen05_store_wait()", False),
    ("wgmma.wait_group.sync.aligned 0",): ("wgmma", "wgmma_wait_group::<0>()", False),
    ("barrier.cluster.arrive", "barrier.cluster.wait"): ("cluster", "cluster_sync()", False),
}


@dataclass
class SnippetWriter:
    """Writes code for one place, and collects in `needs` the imports and features that it relies on."""

    compiled: Compiled
    place: SyntaxNode
    needs: Patch = field(default_factory=Patch)

    def patch(self, *edits: Edit) -> Patch:
        return Patch(edits) + self.needs

    def fence(self, ordering: str, in_ptx: bool = False) -> str:
        backend = self.compiled.backend
        if backend.dialect in _DEVICE_FENCES:
            return f"{self.name(_DEVICE_FENCES[backend.dialect])}();"
        if not in_ptx:
            return f"{self.name((*ATOMIC, 'fence'))}({self.ordering(ordering)});"
        if backend.sm < SCOPED_MODEL_SM:
            return self.asm('"membar.gl;"')
        return self.asm('"fence.sc.gpu;"' if ordering == "SeqCst" else '"fence.acq_rel.gpu;"')

    def block_barrier(self) -> str:
        dialect = self.compiled.backend.dialect
        call = f"{self.name(_BLOCK_BARRIERS[dialect])}()"
        return f"{self.unsafely(call) if dialect is Dialect.STOCK else call};"

    def warp_barrier(self) -> str:
        dialect = self.compiled.backend.dialect
        if dialect is Dialect.STOCK:
            return self.asm(f'"bar.warp.sync {_ALL_LANES};"')
        call = f"{self.name(_WARP_BARRIERS[dialect])}({_ALL_LANES})"
        return f"{self.unsafely(call) if dialect is Dialect.RUST_CUDA else call};"

    def instructions(self, *lines: str) -> str:
        """PTX without operands, or the library's call for it."""
        if self.compiled.backend.dialect is not Dialect.OXIDE:
            return self.asm(", ".join(f'"{line};"' for line in lines))
        if lines not in _OXIDE_CALLS:
            arguments = f'"{"; ".join(lines)};", clobber("memory")'
            return f"{self.unsafely(f'{self.name(_OXIDE_ASM)}!({arguments})')};"
        module, call, is_unsafe = _OXIDE_CALLS[lines]
        call = re.sub(r"^\w+", lambda name: self.name(("cuda_device", module, name[0])), call)
        return f"{self.unsafely(call) if is_unsafe else call};"

    def ordering(self, name: str, of: Path = (*ATOMIC, "Ordering")) -> str:
        variants = [each for each in visible_imports(self.place) if each.path[-2:-1] == of[-1:]]
        return self.name((*variants[0].path[:-1], name)) if variants else f"{self.name(of)}::{name}"

    def asm(self, arguments: str) -> str:
        self._enable(_ASM_FEATURE)
        return f"{self.unsafely(f'{self.name(_ASM)}!({arguments})')};"

    def unsafely(self, expression: str) -> str:
        return expression if self.place.is_unsafe else f"unsafe {{ {expression} }}"

    def name(self, path: Path) -> str:
        """Uses an import if there is one, and else adds one, unless the name is taken."""
        imports = visible_imports(self.place)
        for length in range(len(path), 1, -1):
            if found := _spelling(path[:length], imports):
                return "::".join((found, *path[length:]))
        file = SyntaxNode(self.place.syntax, self.place.syntax.root)
        is_taken = any(each.text == path[-1] for each in file.within("identifier", "type_identifier"))
        siblings = [each for each in imports if each.path[:-1] == path[:-1] and each.node.text != "self"]
        if is_taken or not imports:
            return "::".join(path)
        earlier = [each for each in siblings if each.name < path[-1]]
        beside = next(iter(earlier[-1:] or siblings), None)
        self.needs += Patch((), (ImportRequest(beside, path[-1]),)) if beside else _declared(path, imports)
        return path[-1]

    def _enable(self, feature: str) -> None:
        root = str(self.compiled.unit.root)
        if feature not in self.compiled.sources.get(root, feature):
            syntax = self.compiled.index.syntax(root)
            attributes = SyntaxNode(syntax, syntax.root).within("inner_attribute_item")
            line = f"#![feature({feature})]\n"
            edit = attributes[0].prefixed(line) if attributes else Edit(Span(root, 1, 1, 1, 1), line)
            self.needs += Patch((edit,))


def _spelling(path: Path, imports: list[Import]) -> str | None:
    """The dialects re-export their items, so a crate and a last segment identify one."""
    for each in imports:
        if (each.path[0], each.path[-1]) == (path[0], path[-1]):
            return each.name
        if each.path == (*path[:-1], "*") or (len(path) == 2 and each.path == (path[0], "prelude", "*")):
            return path[-1] if path[-1] != "warp" or "prelude" not in each.path else None
    return None


def _declared(path: Path, imports: list[Import]) -> Patch:
    """A new declaration, below the last one that is in scope."""
    last = max((each.node for each in imports), key=lambda node: node.span)
    declaration = last.around("use_declaration") or last
    return Patch(declaration.followed_by(f"use {'::'.join(path)};"))
