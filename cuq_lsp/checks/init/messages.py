"""Words the use of a value that nobody supplied: the thread, the element or lane, and the smallest input."""

from dataclasses import replace
from math import prod

from cuq_lsp.assume.subject import Subject
from cuq_lsp.base.spans import Span
from cuq_lsp.checks.common.witness_text import WitnessText
from cuq_lsp.checks.common.wording import sentence, user_span
from cuq_lsp.kernel.dataflow import DataFlow
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import WARP_SIZE, Space, Thread
from cuq_lsp.kernel.stmt import Assume, Because, Exit, Meet, MemoryStmt, Operate, Return
from cuq_lsp.kernel.walk import access_of, by_site, statements
from cuq_lsp.report.findings import Code, Diagnostic, Related, Severity, Trace
from cuq_lsp.search.witness import Act, Event, Witness

_UNDEFINED = "undefined"


class UseText:
    def __init__(self, subject: Subject, lowered: Lowered, witness: Witness) -> None:
        assert witness.spread is not None
        self._subject, self._lowered, self._spread = subject, lowered, witness.spread
        self._statements = by_site(lowered.kernel.body)
        first, last = witness.culprits
        self._origin, final = witness.events[first], witness.events[last]
        self._is_stored = final.site == self._spread.use and final.act in (Act.STORE, Act.UPDATE)
        if not self._is_stored:
            # A branch or an address is no event, so the picture gets one for it.
            events = (*witness.events, Event(final.thread, Act.FAIL, self._spread.use))
            witness = replace(witness, events=events, culprits=(first, len(events) - 1))
        self._witness, self._use = witness, witness.events[witness.culprits[1]]
        self._text = WitnessText(subject.compiled, lowered, witness)

    @property
    def buffer(self) -> str | None:
        stmt = self._statements[self._origin.site]
        return self._lowered.buffer_origins[stmt.access.buffer].name if isinstance(stmt, MemoryStmt) else None

    def diagnostic(self, caveat: str) -> Diagnostic:
        """It stands where the kernel gets the value. With a caveat it is a warning."""
        who, user = self._text.who(self._origin), self._text.who(self._use)
        span, inner = self._spans(self._origin)
        reaches = self._reaches() + (f" in {user}" if user != who else "")
        message = f"{who} {self._gets()}, {self._lack()}, and the value {reaches}{self._when()}"
        related = [Related(inner, f"{who} {self._gets()} here")] if inner != span else []
        related.append(Related(self._spans(self._use)[0], f"the value {reaches} here"))
        stmt = self._statements[self._origin.site]
        if isinstance(stmt, MemoryStmt) and (at := self._lowered.buffer_origins[stmt.access.buffer].span):
            related.append(Related(at, f"`{self.buffer}` is declared here"))
        return Diagnostic(
            Code.INACTIVE_LANE if isinstance(stmt, Meet) else Code.UNINITIALISED_READ,
            Severity.WARNING if caveat else Severity.ERROR,
            f"{sentence(message)} {caveat}".strip(),
            span,
            related=tuple(related),
            trace=self._trace(),
        )

    def _gets(self) -> str:
        if self._spread.lane is not None:
            return f"shuffles from lane {self._spread.lane}"
        return f"{self._text.does(self._origin)} `{self._text.cell(self._origin)}`"

    def _lack(self) -> str:
        stmt = self._statements[self._origin.site]
        if isinstance(stmt, MemoryStmt):
            if self._origin.source is not None:
                return "of which only a part has been written"
            is_local = self._lowered.kernel.buffers[stmt.access.buffer].space is Space.LOCAL
            return "which it has not written" if is_local else "which no thread of its block has written"
        if self._source().rank >= prod(self._witness.launch.block):
            return "which lies beyond the end of the block"
        return "which the mask leaves out" if self._return_of_source() is None else "which never comes to it"

    def _reaches(self) -> str:
        stmt = self._statements[self._use.site]
        if self._is_stored:
            return f"reaches `{self._text.cell(self._use)}`"
        if isinstance(stmt, MemoryStmt) or (isinstance(stmt, Assume) and stmt.because is Because.BOUNDS):
            return "decides an address"
        if isinstance(stmt, Operate):
            return f"is an operand of this {self._lowered.origins[stmt.site].operation}"
        return "chooses lanes" if isinstance(stmt, Meet) else "decides a branch"

    def _when(self) -> str:
        """The arguments that decide who writes, who takes part and who gets here."""
        body, origin = self._lowered.kernel.body, access_of(self._statements[self._origin.site])
        deciding = (
            stmt
            for stmt in statements(body)
            if isinstance(stmt, Meet | Exit | Return)
            or (origin and isinstance(stmt, MemoryStmt) and stmt.access.buffer == origin.buffer)
        )
        return self._text.when(DataFlow(body).slice(deciding).values, self._subject.preconditions.sizes)

    def _source(self) -> Thread:
        thread = self._origin.thread
        return Thread(thread.block, thread.rank // WARP_SIZE * WARP_SIZE + (self._spread.lane or 0))

    def _return_of_source(self) -> int | None:
        """Only a lane that the mask names is waited for, so only its return comes before the shuffle ends."""
        ended = Event(self._source(), Act.RETURN)
        return (
            self._witness.events.index(ended)
            if self._spread.lane is not None and ended in self._witness.events
            else None
        )

    def _trace(self) -> Trace:
        returned = self._return_of_source()
        trace = self._text.trace(None if returned is None else (returned, self._witness.culprits[0]))
        got = f"{self._text.cell(self._origin)} → {_UNDEFINED}" if self._spread.lane is None else self._gets()
        used = (
            f"{self._text.cell(self._use)} = {_UNDEFINED}"
            if self._is_stored
            else f"the value {self._reaches()}"
        )
        steps = list(trace.steps)
        culprits = [at for at, step in enumerate(steps) if step.in_violation]
        for at, kind, text in zip(culprits, (_UNDEFINED, "use"), (got, used), strict=True):
            steps[at] = replace(steps[at], kind=kind, text=text)
        return replace(trace, steps=tuple(steps))

    def _spans(self, event: Event) -> tuple[Span, Span]:
        """The call in the kernel, and the place in a helper."""
        compiled, frames = self._subject.compiled, self._lowered.origins[event.site].frames
        outer = user_span(compiled, frames[::-1]) or self._subject.source.name_span
        return outer, user_span(compiled, frames) or outer
