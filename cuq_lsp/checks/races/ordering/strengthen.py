"""Gives an operation the ordering that it lacks, in a way that survives the backend."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace

from cuq_lsp.base.spans import Edit
from cuq_lsp.checks.races.ordering.alternatives import Alternatives, TitledPatch
from cuq_lsp.checks.races.ordering.arguments import ordering_argument, ordering_edits, ordering_source
from cuq_lsp.checks.races.ordering.fences import fence_insertions
from cuq_lsp.checks.races.ordering.guarantees import AtomicCall, Guarantee, strength
from cuq_lsp.checks.races.ordering.qualifiers import is_inline_ptx, mnemonics, qualifier_span, qualifier_spans
from cuq_lsp.kernel.origin import OrderingUse, Origin
from cuq_lsp.kernel.stmt import Fence, Load, Order, Stmt, Store, Update
from cuq_lsp.kernel.walk import access_of
from cuq_lsp.lower import backend
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.repair.source.patch import Patch
from cuq_lsp.rust.model import Dialect
from cuq_lsp.search.witness import Act, Witness

_PTX_ORDERS = {"Acquire": "acquire", "Release": "release", "AcqRel": "acq_rel", "SeqCst": "sc"}
_CORE = re.compile(r"core.src.sync.atomic")
_PTX_ORDER = re.compile(r"[.\"](relaxed|acquire|release|acq_rel|volatile)\b")


def strengthen(
    context: KernelContext, witness: Witness, operation: AtomicCall, lacks: Set[Guarantee]
) -> Alternatives:
    site = operation.site
    weak = _WeakCall(context, site, lacks, _failure_matters(context, witness, operation, lacks))
    if is_inline_ptx(context, site):
        span, patches = qualifier_span(context, site, _PTX_ORDER), list(weak.in_ptx())
    else:
        use = weak.use
        span, patches = (use and ordering_source(context, use)) or context.span(site), list(weak.in_rust())
    fences = list(fence_insertions(context, witness, operation, lacks))
    # In Rust's own model one SeqCst access does nothing without another, whereas a fence does.
    asked = {use.name for origin in context.lowered.origins.values() for use in origin.orderings}
    is_alone = Guarantee.TOTAL_ORDER in lacks and "SeqCst" not in asked
    return Alternatives(span, weak.link(), [*fences, *patches] if is_alone else [*patches, *fences])


def _failure_matters(
    context: KernelContext, witness: Witness, operation: AtomicCall, lacks: Set[Guarantee]
) -> bool:
    """Whether the read that should acquire is a compare-exchange that failed."""
    second = witness.events[max(witness.culprits)].thread
    own = [event for event in witness.events if event.site in operation.sites and event.thread == second]
    updates = [event for event in own if event.act is Act.UPDATE]
    has_two = len(context.lowered.origins[operation.site].orderings) == 2
    return (
        has_two and lacks == {Guarantee.ACQUIRE} and bool(updates) and updates[-1].read == updates[-1].written
    )


@dataclass(frozen=True)
class _WeakCall:
    context: KernelContext
    site: int
    lacks: Set[Guarantee]
    on_failure: bool

    @property
    def origin(self) -> Origin:
        return self.context.lowered.origins[self.site]

    @property
    def stmt(self) -> Stmt:
        return self.context.statements[self.site]

    @property
    def use(self) -> OrderingUse | None:
        """The argument that asks for the ordering, also where a library only passes it on."""
        uses = self.origin.orderings
        use = uses[self.on_failure] if uses else None
        if use and use.span and self.context.is_editable(use.span):
            return use
        return ordering_argument(self.context, self.site, use, self.on_failure)

    def link(self) -> str:
        name = self.origin.operation or "operation"
        name = f"the `{name}`" if "_" in name or name == "swap" else f"the {name}"
        if Guarantee.TOTAL_ORDER in self.lacks:
            subject = f"{name} is not" if isinstance(self.stmt, Fence) else f"no fence before {name} is"
            return f"{subject} sequentially consistent, so a thread can miss a store that came first"
        verbs = {
            Guarantee.RELEASE: "release what came before it",
            Guarantee.ACQUIRE: "acquire what the other side released",
        }
        clause = f"{name} does not {' or '.join(verb for lack, verb in verbs.items() if lack in self.lacks)}"
        if self.origin.caveat:
            return f"{clause}, because {self.origin.caveat}"
        stronger = self.use and self._emitted(self._wanted(self.use.name))
        obstacle = stronger and (stronger.caveat or stronger.error)
        return f"{clause}, and needs a fence, because {obstacle}" if obstacle else clause

    def in_rust(self) -> Iterator[TitledPatch]:
        use = self.use
        if use is None:
            return
        wanted = self._wanted(use.name)
        for name in dict.fromkeys((wanted, "SeqCst")):
            if name != use.name and self._is_enough(name):
                for patch in ordering_edits(self.context, self.site, use, name, self.on_failure):
                    yield f"Strengthen to {name}", patch
                break
        yield from self._as_store(use)

    def in_ptx(self) -> Iterator[TitledPatch]:
        strong, stmt = strength(self.stmt), self.stmt
        assert strong is not None
        if self.context.compiled.backend.sm < backend.SCOPED_MODEL_SM:
            return
        is_reduction = isinstance(stmt, Update) and stmt.reduction
        name = self._wanted(next((k for k, v in _PTX_ORDERS.items() if v == strong.order.value), "Relaxed"))
        if (name == "SeqCst" and not isinstance(stmt, Fence)) or (is_reduction and name != "Release"):
            return
        order = _PTX_ORDERS[name] + (".gpu" if ".volatile" in self.origin.ptx else "")
        written = [Edit(span, order) for span in qualifier_spans(self.context, self.site, _PTX_ORDER)]
        opcode = self.origin.ptx.partition(".")[0]
        added = [
            Edit(replace(span, end_column=span.column + len(opcode)), f"{opcode}.{order}")
            for span in mnemonics(self.context, self.site)
        ]
        if edits := tuple(written or added):
            yield f"Strengthen to {name}", Patch(edits)

    def _wanted(self, now: str) -> str:
        if Guarantee.TOTAL_ORDER in self.lacks or now == "SeqCst":
            return "SeqCst"
        acquires = Guarantee.ACQUIRE in self.lacks or now in ("Acquire", "AcqRel")
        releases = Guarantee.RELEASE in self.lacks or now in ("Release", "AcqRel")
        if isinstance(self.stmt, Load | Store):
            return "Acquire" if isinstance(self.stmt, Load) else "Release"
        return "AcqRel" if acquires and releases else "Acquire" if acquires else "Release"

    def _emitted(self, name: str, operation: str = "") -> backend.Emitted | None:
        """None for a library that picks its own instructions."""
        origin, access, target = self.origin, access_of(self.stmt), self.context.compiled.backend
        if origin.operation not in backend.OPERATIONS or not origin.orderings:
            return None
        if target.dialect is Dialect.RUST_CUDA and not any(_CORE.search(span.file) for span in origin.frames):
            return None
        orderings = [use.name for use in origin.orderings]
        orderings[self.on_failure] = name
        request = backend.Request(
            operation or origin.operation, access.width if access else 0, tuple(orderings)
        )
        return backend.emitted(target, request)

    def _is_enough(self, name: str, operation: str = "") -> bool:
        emitted = self._emitted(name, operation)
        if emitted is None:
            return True
        leading = emitted.before.order if emitted.before else Order.RELAXED
        trailing = emitted.after.order if emitted.after else Order.RELAXED
        has = {
            Guarantee.RELEASE: emitted.strong.order.releases or leading.releases,
            Guarantee.ACQUIRE: emitted.strong.order.acquires or trailing.acquires,
            Guarantee.TOTAL_ORDER: Order.SC in (emitted.strong.order, leading),
        }
        return not emitted.error and all(has[lack] for lack in self.lacks)

    def _as_store(self, use: OrderingUse) -> Iterator[TitledPatch]:
        """A `swap` whose result is dropped can be a store, whose ordering is kept."""
        call = self.context.node(self.context.span(self.site)).around("call_expression")
        method = (function := call and call.field("function")) and function.field("field")
        is_dropped = call and call.parent and call.parent.kind == "expression_statement"
        if method and is_dropped and method.text == "swap" and self._is_enough("Release", "store"):
            renaming = Patch((method.replaced("store"),))
            if use.name in ("Release", "SeqCst"):
                yield "Use a store instead of swap", renaming
            elif patch := next(ordering_edits(self.context, self.site, use, "Release"), None):
                yield "Use a Release store instead of swap", renaming + patch
