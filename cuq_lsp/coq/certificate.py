"""What a prover hands to Coq. The statement to prove is not part of it."""

from typing import Protocol, runtime_checkable


class Certificate(Protocol):
    @property
    def modules(self) -> tuple[str, ...]:
        """The modules of the theory to import, as in "Proof.Sound"."""

    @property
    def definitions(self) -> str:
        """Definitions and lemmas, which may mention `the_kernel`."""

    @property
    def proof(self) -> str:
        """The tactics that prove `race_free the_kernel /\\ divergence_free the_kernel`."""

    @property
    def assumes_no_load_buffering(self) -> bool:
        """If so, the first half of that goal is `race_free_among no_load_buffering the_kernel`."""


@runtime_checkable
class CountingCertificate(Certificate, Protocol):
    @property
    def counters(self) -> tuple[int, ...]:
        """If there are any, it is `race_free_among (orderly counters)`: updates at these sites never wrap."""
