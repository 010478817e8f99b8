"""Spreads the kernels of one unit over several workers."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cuq_lsp.analysis.checkpoint import Checkpoint
from cuq_lsp.analysis.selection import Selection
from cuq_lsp.report.findings import UnitReport
from cuq_lsp.workers import messages
from cuq_lsp.workers.pool import Pool
from cuq_lsp.workers.worker import Listener

if TYPE_CHECKING:
    from cuq_lsp.rust import Unit


class SharedCheck:
    """It starts in one worker, since only compiling the unit shows how many kernels there are."""

    def __init__(
        self, pool: Pool, unit: "Unit", selection: Selection, listener: Listener, early: bool
    ) -> None:
        self._pool = pool
        self._request = messages.Check(unit, early=early)
        self._selection = selection
        self._listener = listener
        self._merged = UnitReport()
        self._shares = 0  # until the first report

    async def run(self, workers_for: Callable[[int], int]) -> bool:
        """Gives what `messages.Check` does. `workers_for` is told how many kernels wait."""
        alone = asyncio.create_task(self._perform(self._request, lambda news: hear(news)))

        def hear(news: UnitReport | messages.Activity) -> None:
            self._listener(news)
            if isinstance(news, UnitReport) and not self._shares:
                self._merged = news
                self._shares = max(workers_for(sum(not each.final for each in news.kernels)), 1)
                if self._shares > 1:
                    alone.cancel()

        await asyncio.wait([alone])
        return await self._spread() if self._shares > 1 else alone.result()

    async def _spread(self) -> bool:
        parts = [replace(self._selection, share=share, shares=self._shares) for share in range(self._shares)]
        jobs = [
            asyncio.create_task(
                self._perform(replace(self._request, selection=part), partial(self._merge, part))
            )
            for part in parts
        ]
        try:
            await asyncio.gather(*jobs)
        finally:
            for job in jobs:
                job.cancel()
        # One worker adds what depends on all kernels, and checks them again if the files have changed.
        return await self._perform(replace(self._request, finished=Checkpoint(self._merged)), self._listener)

    def _merge(self, part: Selection, news: UnitReport | messages.Activity) -> None:
        merged = self._merged
        if isinstance(news, messages.Activity):
            self._listener(news)
        elif (news.sources, news.inputs, len(news.kernels)) == (
            merged.sources,
            merged.inputs,
            len(merged.kernels),
        ):
            kernels = list(merged.kernels)
            for position in part.positions(self._request.unit.root, news):
                kernels[position] = news.kernels[position]
            notices = tuple(dict.fromkeys((*merged.notices, *news.notices)))
            is_repeatable = merged.is_repeatable and news.is_repeatable
            self._merged = replace(
                merged, kernels=tuple(kernels), notices=notices, is_repeatable=is_repeatable
            )
            self._listener(self._merged)

    async def _perform(self, request: messages.Check, listener: Listener) -> bool:
        return bool(await self._pool.run(request, listener, urgent=False))
