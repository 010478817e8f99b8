"""Coq's three answers."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Accepted:
    printed: str = field(default="", compare=False)


@dataclass(frozen=True)
class Refused:
    """The evidence is wrong, and would be refused again."""

    reason: str


@dataclass(frozen=True)
class Unavailable:
    """Coq is missing, was killed or ran out of time or memory. Says nothing of the evidence."""

    reason: str


Outcome = Accepted | Refused | Unavailable
