"""The processor time of a child process and its descendants."""

import contextlib
import time

import psutil

_SECONDS_BETWEEN_SCANS = 0.5  # finding descendants means reading the whole process table


class ProcessTree:
    def __init__(self, pid: int) -> None:
        self._root: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._root = psutil.Process(pid)
        self._descendants: list[psutil.Process] = []
        self._scanned = time.monotonic()
        self._seconds = 0.0

    def new_seconds(self) -> float | None:
        """Since the last call. None once the root has gone."""
        try:
            return None if self._root is None else self._since_last(self._root)
        except psutil.Error:
            return None

    def _since_last(self, root: psutil.Process) -> float:
        if time.monotonic() - self._scanned > _SECONDS_BETWEEN_SCANS:
            self._descendants, self._scanned = root.children(recursive=True), time.monotonic()
        seconds = _processor_seconds(root)
        for process in self._descendants:
            with contextlib.suppress(psutil.Error):
                seconds += _processor_seconds(process)
        before, self._seconds = self._seconds, max(seconds, self._seconds)
        return self._seconds - before


def _processor_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system
