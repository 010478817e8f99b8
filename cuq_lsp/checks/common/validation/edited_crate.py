"""A crate compiled with some edits applied in memory, beside the crate as it is."""

from collections.abc import Iterable
from functools import cache, cached_property

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.alignment import Alignment
from cuq_lsp.base.budget import Budget, KernelBudget
from cuq_lsp.base.spans import Edit, Span, by_file
from cuq_lsp.base.text import apply_edits, offsets, read_source
from cuq_lsp.checks.common.cache import ResultCache
from cuq_lsp.checks.common.validation.version import Version
from cuq_lsp.lower import Lowerer
from cuq_lsp.rust import Compiled, CompileError, KernelSource, compile_unit


class EditedCrate:
    def __init__(self, before: Compiled, edits: tuple[Edit, ...], budget: Budget) -> None:
        """Raises what `compile_unit` raises."""
        self.before, self.edits = before, edits
        own = by_file(edits)
        self._old = {file: before.sources.get(file) or read_source(file) for file in own}
        self._new = {file: apply_edits(text, own[file]) for file, text in self._old.items()}
        self._alignments = {file: Alignment(self._old[file], self._new[file], own[file]) for file in own}
        self.after = compile_unit(before.unit, budget, self._new)

    def changes(self, source: KernelSource) -> bool:
        """Whether any code that the kernel can reach is different."""
        if (self.before.mir, self.before.dependencies_digest) == (
            self.after.mir,
            self.after.dependencies_digest,
        ):
            return False
        return self._lowerer_before.fingerprint(source) != self._lowerer.fingerprint(self._edited(source))

    def version_before(self, source: KernelSource, results: ResultCache, budget: KernelBudget) -> Version:
        return Version(prepare(self.before, source, self._lowerer_before, budget), results, budget)

    def version_after(self, before: Version) -> Version:
        subject = prepare(self.after, self._edited(before.subject.source), self._lowerer, before.budget)
        return Version(subject, before.cache, before.budget, cache(self._line_before))

    def followed_by(self, edits: Iterable[Edit]) -> tuple[Edit, ...]:
        """These edits and further ones to the edited text, as edits to the text before."""
        further = {file: apply_edits(self.after.sources[file], own) for file, own in by_file(edits).items()}
        return tuple(
            edit
            for file, text in sorted((self._new | further).items())
            for edit in Alignment(self._old.get(file) or self.before.sources[file], text).edits(file)
        )

    @cached_property
    def _lowerer_before(self) -> Lowerer:
        return Lowerer(self.before)

    @cached_property
    def _lowerer(self) -> Lowerer:
        return Lowerer(self.after)

    def _edited(self, source: KernelSource) -> KernelSource:
        for each in self.after.kernels:
            if (each.name, each.mir_path) == (source.name, source.mir_path):
                return each
        raise CompileError(f"the edits remove the kernel {source.name}")

    def _line_before(self, span: Span) -> int:
        if span.file not in self._alignments:
            return span.line
        start, _ = offsets(self._new[span.file], span)
        return self._old[span.file].count("\n", 0, self._alignments[span.file].origin(start)) + 1
