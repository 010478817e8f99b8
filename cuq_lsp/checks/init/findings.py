"""Searches for uses of the values that have no proof, and reports each cause once, with its fixes."""

from dataclasses import replace
from functools import partial
from math import prod

from cuq_lsp.checks.check import CheckContext
from cuq_lsp.checks.common.conditions import assumption_fixes, in_words
from cuq_lsp.checks.common.validation.validator import FixValidator
from cuq_lsp.checks.init import decide
from cuq_lsp.checks.init.messages import UseText
from cuq_lsp.coq.theorems import init_refutation
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Extent
from cuq_lsp.kernel.walk import access_of
from cuq_lsp.prove.init.outcome import Unsupplied, origins
from cuq_lsp.search.outcome import Condition, Effort, Explored, Found, Inconclusive, Need
from cuq_lsp.search.undefined.find import Unordered

_MOST_SEARCHES = 8
_UNORDERED = "a read or a shuffle is not ordered with the thread that supplies its value"


class Findings:
    def __init__(self, context: CheckContext, lowered: Lowered, failure: Unsupplied) -> None:
        self._context, self._lowered, self._failure = context, lowered, failure
        self._origins = origins(lowered.kernel)
        self.open = set(failure.sites or self._origins)  # the origins that are neither proved nor reported
        self.allowed = False

    def report(self, may_infer: bool) -> Extent | Explored | Inconclusive:
        """Gives what the last search saw; or a large enough block, if that is all the kernel lacks."""
        builder, doubt = self._context.builder, None
        for _ in range(_MOST_SEARCHES):
            effort = Effort.QUICK if builder.diagnostics or doubt or not self.open else Effort.THOROUGH
            outcome = decide.search(
                self._context.version, self._lowered.kernel, self.open, effort, self._failure.hints
            )
            if isinstance(outcome, Unordered):
                site, doubt = outcome.site, Inconclusive(_UNORDERED, outcome.site)
            elif isinstance(outcome, Found):
                if may_infer and not builder.diagnostics and (block := _larger_block(outcome)):
                    return block
                site = outcome.witness.events[outcome.witness.culprits[0]].site
                self._report(outcome)
            else:
                return doubt or outcome
            self.open -= {
                other
                for other in self.open
                if self._shares_cause(other, site, bool(builder.diagnostics or doubt))
            }
            if not self.open and (builder.diagnostics or doubt):
                break
        return doubt or Inconclusive("too many findings are allowed")

    def _shares_cause(self, other: int, site: int, is_reported: bool) -> bool:
        """An `allow` covers only its line, and a finding every read of its buffer, or every shuffle."""
        first, second = (access_of(self._origins[each]) for each in (other, site))
        calls = [self._lowered.origins[each].frames[-1:] for each in (other, site)]
        return (first and first.buffer) == (second and second.buffer) and (
            is_reported or calls[0] == calls[1]
        )

    def _report(self, found: Found) -> None:
        context, builder = self._context, self._context.builder
        text, condition = (
            UseText(context.subject, self._lowered, found.witness),
            found.condition or self._smaller_block(),
        )
        diagnostic = text.diagnostic(
            in_words(condition, context.subject, found.witness.launch) if condition else ""
        )
        if builder.allows(diagnostic, text.buffer):
            self.allowed = True
            return
        diagnostic = builder.with_allow_hints(diagnostic, text.buffer)
        refutation = partial(init_refutation, self._lowered.kernel, found.witness)
        with context.replaying(refutation, diagnostic) as position:
            fixes = assumption_fixes(condition, context.subject) if condition else ()
            if fix := FixValidator(context).first_valid(
                fixes, lambda after: decide.quick_origin(after) is None
            ):
                builder.diagnostics[position] = replace(diagnostic, fixes=(fix,))

    def _smaller_block(self) -> Condition | None:
        subject, version = self._context.subject, self._context.version
        if not (guessed := subject.preconditions.guessed):
            return None
        kernel = decide.with_selects(subject.loosened(guessed, version.budget)).kernel
        outcome = decide.search(version, kernel, origins(kernel), Effort.QUICK)
        condition = outcome.condition if isinstance(outcome, Found) else None
        return condition if condition and condition.need is Need.LAUNCH else None


def _larger_block(found: Found) -> Extent | None:
    block = found.condition and found.condition.block
    return block if block and prod(block) >= prod(found.witness.launch.block) else None
