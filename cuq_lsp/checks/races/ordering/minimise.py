"""Finds a minimal set of stronger orderings, wider scopes and added fences that removes a race."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property

from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.races.ordering.guarantees import (
    AtomicCall,
    Guarantee,
    Need,
    operations,
    strength,
    strengthened,
)
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Await, Fence, Operate, Order, Scope, Update
from cuq_lsp.repair.context import KernelContext
from cuq_lsp.search.find import find_violation
from cuq_lsp.search.outcome import Effort, Found, Hint, Ignore
from cuq_lsp.search.recheck import ReplayResult, recheck
from cuq_lsp.search.witness import Act, Violation, Witness

_MOST_WITNESSES = 6


@dataclass(frozen=True)
class Minimiser:
    context: KernelContext
    witness: Witness
    budget: Budget
    searches_again: bool = True  # if not, the needs are only those of this one execution

    def minimal_needs(self, banned: Set[Need] = frozenset()) -> list[Need] | None:
        """Ordering one execution may be luck, so the two accesses are searched again after each change."""
        found, needs = Found(self.witness), list[Need]()
        for _ in range(_MOST_WITNESSES):
            more = self._fewest(found.witness, needs, banned)
            if not more:
                # A race that needs unusual inputs or launches is another fault.
                return needs if found.condition else None
            needs += more
            another = self._search(needs) if self.searches_again else None
            if another is None:
                return needs
            found = another
        return None

    @cached_property
    def _operations(self) -> dict[int, AtomicCall]:
        return operations(self.context)

    def _fewest(self, witness: Witness, settled: list[Need], banned: Set[Need]) -> list[Need]:
        """Starts from every change that could help, and drops the least preferred ones first."""
        helpful = [need for need in self._options(witness) if need not in settled and need not in banned]
        cheap = [need for need in helpful if need.lack is not Guarantee.TOTAL_ORDER]
        tries = [cheap, helpful] if cheap != helpful else [cheap]
        chosen = next((each for each in tries if each and self._removes_race([*settled, *each], witness)), [])
        for need in list(chosen):
            rest = [other for other in chosen if other != need]
            if rest and self._removes_race([*settled, *rest], witness):
                chosen = rest
        return chosen

    def _options(self, witness: Witness) -> list[Need]:
        """Least preferred first. The nearer a release or acquire is to its access, the better."""
        first, last = sorted(witness.culprits)
        distances: dict[Need, int] = {}
        for position, need in self._possible(witness):
            distance = abs(position - first) if need.lack is Guarantee.RELEASE else last - position
            distances[need] = min(distance, distances.get(need, distance))

        def preference(need: Need) -> tuple[bool, bool, bool, int]:
            is_fence = isinstance(self.context.statements[need.operation.site], Fence)
            return (
                need.lack is not Guarantee.TOTAL_ORDER,
                need.lack is Guarantee.SCOPE,
                is_fence,
                -distances[need],
            )

        return sorted(distances, key=preference)

    def _possible(self, witness: Witness) -> Iterator[tuple[int, Need]]:
        events = witness.events[: max(witness.culprits) + 1]
        handed = {event.source for event in events if event.source is not None}
        for position, event in enumerate(events):
            operation = self._operations.get(event.site)
            if operation is None or event.act in (Act.ARRIVE, Act.LEAVE, Act.RETURN):
                continue
            stmt = self.context.statements[event.site]
            strong, is_fence = strength(stmt), event.act is Act.FENCE
            assert strong is not None
            hears = event.source is not None and not (isinstance(stmt, Update) and stmt.reduction)
            hands = position in handed
            if isinstance(stmt, Operate):
                hears = isinstance(stmt.operation, Await)
                hands = not hears
            wanted = {
                Guarantee.SCOPE: not strong.scope.covers(Scope.GPU),
                Guarantee.RELEASE: not strong.order.releases and (is_fence or hands),
                Guarantee.ACQUIRE: not strong.order.acquires and (is_fence or hears),
                Guarantee.TOTAL_ORDER: strong.order is not Order.SC and witness.stale,
            }
            yield from ((position, Need(lack, operation)) for lack, helps in wanted.items() if helps)

    def _removes_race(self, needs: list[Need], witness: Witness) -> bool:
        self.budget.check()
        return recheck(self._changed(needs), witness) is not ReplayResult.RACY

    def _search(self, needs: list[Need]) -> Found | None:
        context = self.context
        if any(map(context.is_synthetic, context.statements)):
            return None  # a made-up partner replays just the one execution
        culprits = [self.witness.events[position] for position in self.witness.culprits]
        places = {context.frames(event.site) for event in culprits}
        sites = [site for site in context.statements if context.frames(site) in places]
        others = frozenset(context.statements.keys() - {*sites})
        unrelated = {(a, b) for a in sites for b in sites if {context.frames(a), context.frames(b)} != places}
        hint = Hint(self.witness.launch, tuple(event.thread for event in culprits))
        ignore = Ignore(others, frozenset(unrelated))
        outcome = find_violation(self._changed(needs), self.budget, (hint,), Effort.QUICK, ignore)
        return outcome if isinstance(outcome, Found) and outcome.witness.violation is Violation.RACE else None

    def _changed(self, needs: list[Need]) -> Kernel:
        return strengthened(self.context.lowered.kernel, needs, max(self.context.statements) + 1)
