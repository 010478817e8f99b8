"""What the prover answers when it has no certificate."""

from dataclasses import dataclass, field

from cuq_lsp.search.outcome import Hint


@dataclass(frozen=True)
class SolverOnly:
    """z3 refuted every goal, but for one of them there is no evidence that Coq could check."""

    reason: str


@dataclass(frozen=True)
class NoProof:
    reason: str
    site: int | None = None
    hints: tuple[Hint, ...] = ()
    accesses: tuple[int, ...] = field(default=(), kw_only=True)  # the two that could not be kept apart
