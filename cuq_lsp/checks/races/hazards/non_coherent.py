"""`ld.global.nc` and `ldu` of data that the kernel writes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.checks.races.hazards.reordering import Conflict, Suspect
from cuq_lsp.checks.races.hazards.stale_loads import stale_load_suspects
from cuq_lsp.kernel.origin import Attribute
from cuq_lsp.repair.cause import Cause
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import Patch, fixes
from cuq_lsp.report.findings import Code, Fix

_LINK = "the read is non-coherent, so neither a barrier nor program order makes it see a write of this launch"
_NON_COHERENT = re.compile(r"\bld(?:u(?=\.)|((?:\.[\w:]+)*?)\.nc\b)")


@dataclass(frozen=True, kw_only=True)
class WitnessedCause(Cause):
    """A real race, which Coq can replay in the weakened kernel."""

    conflict: Conflict


def non_coherent_suspects(context: KernelContext) -> Iterator[Suspect]:
    origins = context.lowered.origins
    sites = {site for site, origin in origins.items() if Attribute.NON_COHERENT in origin.attributes}
    return stale_load_suspects(context, sites, "through the non-coherent cache", partial(_blame, context))


def _blame(context: KernelContext, load: int, conflict: Conflict) -> Cause:
    span = context.span(load)
    candidates = partial(_as_ordinary_load, context, span)
    return WitnessedCause(Code.DATA_RACE, span, _LINK, None, candidates, spoils_proof=True, conflict=conflict)


def _as_ordinary_load(context: KernelContext, span: Span) -> Iterator[Fix]:
    text, count = _NON_COHERENT.subn(r"ld\1", context.text(span))
    return fixes([("Use an ordinary load", Patch((Edit(span, text),)))] if count else [])
