"""A protocol proof as Coq text, for the checker in `coq/Protocol/Sound.v`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cuq_lsp.coq.terms import boolean, listing, site
from cuq_lsp.protocols.proof import Citation, Claim, Desk, NoWrap
from cuq_lsp.prove.certificate import Certificate, loop_hint
from cuq_lsp.prove.obligations import Excuse
from cuq_lsp.prove.refutation import Refutation, define_refutations
from cuq_lsp.prove.workbench import Workbench

MODULE = "Protocol.Sound"
NO_LOAD_BUFFERING = "no load buffering: no read takes its value from a write that comes after it"
NO_WRAP = "the counters that hand out slots or tickets do not wrap around"


@dataclass(frozen=True)
class ProtocolCertificate:
    definitions: str
    proof: str
    counters: tuple[int, ...]  # the sites of the updates that are assumed not to wrap
    modules: tuple[str, ...] = (MODULE,)
    assumes_no_load_buffering: bool = True

    @property
    def hypotheses(self) -> tuple[str, ...]:
        """What the theorem assumes of executions, in words."""
        return (NO_LOAD_BUFFERING, NO_WRAP) if self.counters else (NO_LOAD_BUFFERING,)


def write_certificate(
    bench: Workbench,
    desk: Desk,
    phases: Certificate,
    excuses: Mapping[Excuse, Claim],
    invariants: Sequence[Refutation],
) -> ProtocolCertificate:
    lemmas = _cited(excuses.values())
    moves = [move for claim in (*lemmas, *excuses.values()) for move in claim.proof.moves()]
    counters = tuple(sorted({move.site for move in moves if isinstance(move, NoWrap)}))
    refutations = [*invariants, *(move for move in moves if isinstance(move, Refutation))]
    commands: dict[str, str] = {}  # each is written once, as Coq reads a name faster

    def script(claim: Claim) -> str:
        texts = (_command(move, lemmas) for move in claim.proof.moves())
        return listing(commands.setdefault(text, f"command_{len(commands)}") for text in texts)

    def lemma(claim: Claim) -> str:
        impossible = listing(map(desk.say.text, claim.impossible))
        return f"Script.Claim {impossible} {desk.say.text(claim.measure)} {script(claim)}"

    claims = listing(map(lemma, lemmas))
    arguments = listing(
        f"Excuse {site(first)} {site(second)} {boolean(one_block)} {script(claim)}"
        for (first, second, one_block), claim in excuses.items()
    )
    hints = listing(loop_hint(bench, desk.history.hints[loop.site]) for loop in bench.relevance.loops)
    followed = f"{listing(map(str, sorted(desk.history.followed)))}%positive"
    lines = [
        phases.definitions,
        *(f"Definition {name} := {text}." for text, name in commands.items()),
        f"Definition the_protocol := Protocol {followed} {hints}\n{claims}\n{arguments}.",
        define_refutations("the_reasons", refutations),
    ]
    theorem = f"protocol_safe_if_unwrapped {listing(map(site, counters))}" if counters else "protocol_safe"
    operands = "the_kernel the_certificate the_refutations the_protocol the_reasons"
    return ProtocolCertificate(
        "\n".join(lines), f"apply ({theorem} {operands}). vm_cast_no_check (eq_refl true).", counters
    )


def _cited(claims: Iterable[Claim]) -> list[Claim]:
    """The claims that these rest on, each after those that it cites."""
    ordered: list[Claim] = []

    def visit(claim: Claim) -> None:
        for move in claim.proof.moves():
            if isinstance(move, Citation) and move.claim not in ordered:
                visit(move.claim)
                ordered.append(move.claim)

    for claim in claims:
        visit(claim)
    return ordered


def _command(move: str | Citation | NoWrap | Refutation, lemmas: Sequence[Claim]) -> str:
    match move:
        case Citation(claim, events):
            return f"Cite {lemmas.index(claim)} {listing(map(str, events))}%nat"
        case NoWrap(_, command):
            return command
        case Refutation():
            return "Close"
    return move
