"""The bytes of a signal that vary, as those of a last tile do, in terms of the signal's count."""

from collections import Counter
from collections.abc import Sequence

from cuq_lsp.kernel import stmt as s
from cuq_lsp.kernel.expr import Geometry, Op, Var
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.asynchronous.fitting import line_through
from cuq_lsp.prove.asynchronous.samples import Use
from cuq_lsp.prove.asynchronous.streams import Streams
from cuq_lsp.prove.phases.formulas import Renaming
from cuq_lsp.prove.phases.generator import SymbolicResult
from cuq_lsp.prove.phases.pairs import Pairs
from cuq_lsp.prove.phases.symbolic_state import term_of


def bytes_signalled(
    pairs: Pairs,
    streams: Streams,
    described: SymbolicResult,
    uses: Sequence[Use],
    stream: int,
    count: Term,
    block: Term,
) -> Term | None:
    """For the signals with this count from this block. None if more than those and the launch decide."""
    [(site, _)] = Counter(use.site for use in uses).most_common(1)
    step, signal = next(
        (each, each.statement)
        for each in described.steps
        if isinstance(each.statement, s.Operate) and each.statement.site == site
    )
    equations = (fact.operands for fact in step.later.facts if fact.head is Op.EQ)
    names = {name: term for name, term in equations if isinstance(name.head, Var)}
    given = {pairs.axes(Geometry.BLOCK_IDX)[0]: block}
    for loop, counter in described.loops.get(step, ()):
        points = (
            (use.trace.count(streams.sites[stream], use.at), _trips(use, loop))
            for use in uses
            if use.site == site
        )
        if line := line_through(points):
            given[counter] = line(count)

    def is_known(unknown: Term) -> bool:
        if unknown in names:
            return all(map(is_known, names[unknown].unknowns))
        return unknown in given or pairs.second(unknown) is unknown

    known: Renaming = Renaming(
        lambda unknown: known(names[unknown]) if unknown in names else given.get(unknown, unknown)
    )
    size = term_of(step.earlier, pairs.formulas.of(signal.operands[3]))
    return known(size) if size and all(map(is_known, size.unknowns)) else None


def _trips(use: Use, loop: int) -> int:
    return next(
        visit.trips for visit in reversed(use.trace.visits) if visit.loop == loop and visit.steps <= use.at
    )
