"""The last reports of each unit, kept so that a save re-checks only the kernels that it changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cachetools import LRUCache

from cuq_lsp.analysis.kernel_check import UnitContext
from cuq_lsp.analysis.relocation import Relocation, files_of
from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import KernelReport
from cuq_lsp.rust import KernelSource, Unit

_UNITS_REMEMBERED = 32


@dataclass(frozen=True)
class _Kept:
    item: Span
    report: KernelReport
    files: frozenset[str]  # that it points into
    is_self_contained: bool


class Reports:
    """Those that hold for one version of a unit's text."""

    def __init__(self, unit: UnitContext, before: "Reports | None") -> None:
        self.sources: Mapping[str, str] = unit.compiled.sources
        allowed = tuple((allow.targets, allow.reason, allow.subject) for allow in unit.allows)
        self._kernels = [
            (source, (_inputs(source), unit.lowerer.fingerprint(source), allowed, unit.checks))
            for source in unit.compiled.kernels
        ]
        self._kept: dict[object, _Kept] = {}
        if before:
            self._inherit(before)

    def get(self, position: int) -> KernelReport | None:
        kept = self._kept.get(self._kernels[position][1])
        return kept.report if kept else None

    def keep(self, position: int, report: KernelReport, is_self_contained: bool) -> None:
        source, key = self._kernels[position]
        self._kept[key] = _Kept(source.item_span, report, frozenset(files_of(report)), is_self_contained)

    def _inherit(self, before: "Reports") -> None:
        relocation = Relocation(before.sources, self.sources)
        items = {source.name: source.item_span for source, _ in before._kernels}
        is_local = relocation.is_confined_to(
            (items[source.name], source.item_span) for source, _ in self._kernels if source.name in items
        )
        for source, key in self._kernels:
            kept = before._kept.get(key)
            if kept is None or not (kept.is_self_contained or is_local):
                continue
            if relocation.keeps(kept.item, source.item_span) and (
                report := relocation.carry(kept.report, kept.files)
            ):
                self._kept[key] = replace(kept, item=source.item_span, report=report)


class History:
    def __init__(self) -> None:
        self._latest = LRUCache[Unit, Reports](_UNITS_REMEMBERED)

    def advance(self, unit: UnitContext) -> Reports:
        """The reports that still hold for this new version of the unit."""
        reports = Reports(unit, self._latest.pop(unit.compiled.unit, None))
        self._latest[unit.compiled.unit] = reports
        return reports

    def files(self, unit: Unit) -> list[str]:
        return list(self._latest[unit].sources) if unit in self._latest else []

    def forget(self, unit: Unit) -> None:
        self._latest.pop(unit, None)


def _inputs(source: KernelSource) -> object:
    """What the source says of a kernel apart from its code, without positions."""
    return (
        source.name,
        tuple(comment.body for comment in source.comments),
        tuple((launch.block, launch.grid, launch.values) for launch in source.launches),
        source.requires,
        source.is_cooperative,
    )
