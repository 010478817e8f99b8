"""Writes to standard output and standard error, whatever their encoding, and even if they fail."""

import contextlib
import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

from rich.text import Text

from cuq_lsp.report.printable import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_STYLE_VARIABLES = ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE")


class CannotWrite(Exception):
    """Standard output is closed or full, so the results are lost."""


class BadUsage(Exception):
    """The message says what is wrong with the command line, or with a file that it names."""


class Terminal:
    def __init__(self, encoding: str | None = None) -> None:
        """Standard output keeps the locale's encoding, unless a document has named its own."""
        if sys.stdout is None:
            raise CannotWrite("standard output is closed")
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        self.has_reader = True
        self._styles = console_for(sys.stdout)
        self.is_interactive = self._styles is not None and self._styles.is_terminal

    def print(self, *lines: "RenderableType") -> None:
        """A reader that leaves early, as `head` does, is no failure."""
        try:
            _write(sys.stdout, "".join(map(self._rendered, lines)))
        except BrokenPipeError:
            self.has_reader = False
        except OSError as error:
            raise CannotWrite(error.strerror) from error

    def _rendered(self, line: "RenderableType") -> str:
        if isinstance(line, str):
            return f"{printable(line)}\n"
        if self._styles is None:
            return f"{printable(str(line)).expandtabs()}\n"
        with self._styles.capture() as styled:
            if isinstance(line, Text):
                self._styles.print(Text(printable(line.plain), line.style, spans=line.spans), soft_wrap=True)
            else:
                self._styles.print(line)
        return styled.get()


def console_for(stream: TextIO) -> "Console | None":
    """None where no style can show, which saves a tenth of a check from stored reports."""
    if not (stream.isatty() or any(name in os.environ for name in _STYLE_VARIABLES)):
        return None
    from rich.console import Console

    return Console(file=stream)


def note(message: str) -> None:
    """To standard error, whose loss changes no result."""
    with contextlib.suppress(OSError):
        _write(sys.stderr, f"{printable(message)}\n")


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Python flushes again as it exits, and would replace our exit status if that failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
