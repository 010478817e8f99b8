"""The source location that a fault is attributed to, with candidate fixes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cuq_lsp.base.spans import Span
from cuq_lsp.report.findings import Code, Fix, Related


@dataclass(frozen=True)
class Cause:
    code: Code
    span: Span
    link: str  # a clause that names the missing link; the whole message if there is no witness
    events: tuple[int, int] | None  # the positions in the witness that a fix would order
    # Cheapest first. Each is meant to be enough by itself, and none has been checked.
    candidates: Callable[[], Iterator[Fix]]
    related: tuple[Related, ...] = ()
    what: str = ""  # a clause that says what happens, if that is not a race of the two culprits
    caveat: str = ""  # a sentence that says why it is only a warning
    spoils_proof: bool = False  # the compiled kernel may differ from the one that a proof is about
    is_advice: bool = False  # it depends on build settings that are not known, so it is only information
