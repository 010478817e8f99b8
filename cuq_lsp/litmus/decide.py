"""Whether a litmus test's final condition holds under the model that Cuq's verdicts use."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cuq_lsp.base.budget import Budget, OutOfTime
from cuq_lsp.base.text import normalise
from cuq_lsp.coq import data, terms
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.coq.data import Data, Node, nat, node, option, pair
from cuq_lsp.coq.outcome import Accepted
from cuq_lsp.coq.program import CoqUnavailable
from cuq_lsp.coq.theorems import Script
from cuq_lsp.litmus.barriers import Edges
from cuq_lsp.litmus.candidates import Candidates, Event, candidates
from cuq_lsp.litmus.operations import Access, Barrier, Fence
from cuq_lsp.litmus.parse import MAX_CHARACTERS, parse
from cuq_lsp.litmus.syntax import Litmus, LitmusError, Quantifier, Unsupported

MODULE = "Decide.Finite"

_BATCH = 16


@dataclass(frozen=True)
class Answer:
    holds: bool | None
    reason: str = ""  # why there is no answer

    def __str__(self) -> str:
        return f"unsupported ({self.reason})" if self.holds is None else str(self.holds).lower()


def decide_file(path: str | Path, checker: CoqChecker, budget: Budget) -> Answer:
    """Raises `LitmusError` for a file that cannot be read, and `CoqUnavailable`."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise LitmusError(error.strerror or str(error)) from error
    return decide(normalise(text), checker, budget)


def decide(text: str, checker: CoqChecker, budget: Budget) -> Answer:
    try:
        test = parse(text)
        found = _some_execution(test, test.quantifier is not Quantifier.FORALL, checker, budget)
    except (Unsupported, OutOfTime) as error:
        return Answer(None, str(error))
    except RecursionError:
        return Answer(None, "expressions nested too deeply")
    return Answer(found == (test.quantifier is Quantifier.EXISTS))


def _some_execution(test: Litmus, wanted: bool, checker: CoqChecker, budget: Budget) -> bool:
    remaining = candidates(test, wanted, budget)
    while batch := list(islice(remaining, _BATCH)):
        all_candidates = data.text(tuple(_candidates(test, each) for each in batch))
        text = f"From Cuq Require Import {MODULE}.\nEval vm_compute in some_allowed {all_candidates}."
        outcome = checker.load(Script((MODULE,), text), budget)
        if not isinstance(outcome, Accepted):
            budget.check()
            raise CoqUnavailable(outcome.reason)
        if "= true" in outcome.printed:
            return True
        if "= false" not in outcome.printed:
            raise CoqUnavailable(f"Coq gave no answer: {outcome.printed}")
    return False


def _candidates(test: Litmus, each: Candidates) -> Node:
    accesses = (event.operation for event in each.events if isinstance(event.operation, Access))
    locations = sorted({access.location for access in accesses})
    return node(
        "Finite.Candidates",
        tuple(pair(_thread(test, event), _label(event, locations)) for event in each.events),
        tuple(test.initial.get(location, 0) for location in locations),
        tuple(option(None if event.source is None else nat(event.source)) for event in each.events),
        _edges(each.barriers),
        _edges(each.dependencies),
        tuple(map(_edges, each.write_orders)),
        tuple(map(_edges, each.fence_orders)),
    )


def _thread(test: Litmus, event: Event) -> Node:
    column = test.columns[event.thread]
    return node("Thread", column.gpu, column.cta, event.thread)


def _label(event: Event, locations: list[str]) -> Node:
    match event.operation:
        case Access(kind, strong, location):
            footprint = node("Footprint", node("InGlobal", locations.index(location)), 0, 4)
            return node(
                "Memory", node(kind.value), terms.strength(strong), footprint, event.read, event.written
            )
        case Fence(strong):
            return node("Fencing", *terms.qualifiers(strong))
        case Barrier():
            return node("Other")


def _edges(edges: Edges) -> Data:
    return tuple(pair(nat(first), nat(second)) for first, second in edges)
