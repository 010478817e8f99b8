"""Finds the other kernels whose code an edit changes, in every crate that reads an edited file."""

from collections.abc import Iterable, Iterator
from itertools import chain

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.budget import Budget
from cuq_lsp.base.spans import Edit, by_file
from cuq_lsp.checks.common.validation.edited_crate import EditedCrate
from cuq_lsp.repair.source.node import SyntaxNode
from cuq_lsp.rust import Compiled, KernelSource, Unit, compile_unit, find_units
from cuq_lsp.rust.disabled import disabled_kernels
from cuq_lsp.rust.discovery import may_read
from cuq_lsp.rust.modules import crate_sources


class AffectedKernels:
    """For the edits that are proposed for one kernel."""

    def __init__(self, subject: Subject) -> None:
        self._compiled, self._source = subject.compiled, subject.source
        self._siblings = [source for source in subject.compiled.kernels if source != subject.source]
        self._readers: dict[str, list[Unit]] = {}
        self._others: dict[Unit, Compiled] = {}
        self.were_consulted = False

    def reached_by(self, crate: EditedCrate, budget: Budget) -> Iterator[tuple[EditedCrate, KernelSource]]:
        """Raises what `compile_unit` raises, also for a crate that did not compile before."""
        is_confined = all(map(self._is_confined, crate.edits))
        if not is_confined:
            self.were_consulted |= bool(self._siblings)
            yield from ((crate, source) for source in self._siblings if crate.changes(source))
        readers = (self._readers_of(file, as_module=is_confined) for file in by_file(crate.edits))
        for unit in dict.fromkeys(chain(*readers)):
            self.were_consulted = True
            if unit not in self._others:
                self._others[unit] = compile_unit(unit, budget)
            other = EditedCrate(self._others[unit], crate.edits, budget)
            yield from ((other, source) for source in other.before.kernels if other.changes(source))

    def shared_edits(self, crate: EditedCrate) -> tuple[Edit, ...]:
        """Those that are not to this kernel's own code."""
        is_called = self._source.plain and any(map(crate.changes, self._siblings))
        return tuple(
            edit
            for edit in crate.edits
            if is_called or not self._is_own(edit) or self._readers_of(edit.span.file, as_module=True)
        )

    def may_reach_disabled(self, edits: Iterable[Edit]) -> bool:
        """A kernel that a `cfg` leaves out cannot be checked with them. Ask after `reached_by`."""
        in_source = (edit for edit in edits if self._compiled.is_editable(edit.span.file))
        return not all(map(self._is_confined, in_source)) and any(
            map(disabled_kernels, (self._compiled, *self._others.values()))
        )

    def _is_confined(self, edit: Edit) -> bool:
        """A plain function can be called."""
        return (self._is_own(edit) and not self._source.plain) or self._is_import(edit)

    def _is_own(self, edit: Edit) -> bool:
        """One generic function or macro makes several kernels."""
        item = self._source.item_span
        holders = [source for source in self._compiled.kernels if source.item_span == item]
        is_inside = item.contains(edit.span) or (edit.span.file, edit.span.line) == (item.file, item.line)
        return is_inside and len(holders) == 1

    def _is_import(self, edit: Edit) -> bool:
        """A fix imports only names that the file does not use yet, and drops only unused ones."""
        if not self._compiled.is_editable(edit.span.file):
            return False
        node = SyntaxNode.at(self._compiled.index.syntax(edit.span.file), edit.span)
        return node.around("use_declaration", "inner_attribute_item") is not None

    def _readers_of(self, file: str, as_module: bool) -> list[Unit]:
        """The other crates that compile the file, or also those that depend on a crate that does."""
        if file not in self._readers:
            if not self._compiled.is_editable(file):
                return []
            own = self._compiled.unit
            nearby = [*find_units(file), *(find_units(own.folder) if own.cargo else ()), *own.neighbours]
            self._readers[file] = [
                unit for unit in dict.fromkeys(nearby) if unit != own and may_read(unit, file)
            ]
        return [unit for unit in self._readers[file] if not as_module or file in crate_sources(unit.root, {})]
