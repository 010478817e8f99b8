"""The state of symbolic execution: a term for each register, and facts. Mirrors `SymbolicState.v`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cuq_lsp.kernel.expr import Op, Var
from cuq_lsp.prove.arith.terms import Term
from cuq_lsp.prove.phases.formulas import Formulas, negation, substitute

_LARGEST_UNNAMED = 100

Key = int


def register_key(register: int) -> Key:
    return 2 * register


def ghost_key(ghost: int) -> Key:
    return 2 * ghost + 1


def term_of(known: Mapping[Key, Term], in_program: Term) -> Term | None:
    return substitute(in_program, lambda register: known.get(register_key(register)))


def named_terms(facts: Iterable[Term]) -> dict[Term, Term]:
    """What the names stand for that `revise` gave to large terms."""
    equations = (fact.operands for fact in facts if fact.head is Op.EQ)
    return {
        name: term
        for name, term in equations
        if isinstance(name.head, Var) and term.size > _LARGEST_UNNAMED and name not in term.unknowns
    }


@dataclass(frozen=True, slots=True, eq=False)
class SymbolicState:
    formulas: Formulas
    unused: int  # logical variables from here on occur nowhere
    known: Mapping[Key, Term]  # in the order in which Coq lists a map
    facts: tuple[Term, ...] = ()  # the oldest first

    @staticmethod
    def at_start(formulas: Formulas, followed: Iterable[Key]) -> "SymbolicState":
        return SymbolicState(formulas, 1, dict.fromkeys(sorted(followed, key=_place_in_map), formulas.false))

    def learn(self, fact: Term | None) -> "SymbolicState":
        return (
            self
            if fact is None
            else SymbolicState(self.formulas, self.unused, self.known, (*self.facts, fact))
        )

    def suppose(self, in_program: Term) -> "SymbolicState":
        return self.learn(term_of(self.known, in_program))

    def reserve(self) -> "SymbolicState":
        return SymbolicState(self.formulas, self.unused + 1, self.known, self.facts)

    def revise(self, changes: Mapping[Key, Term | None]) -> "SymbolicState":
        """None is any value. A large term gets a name, so that terms cannot double at each statement."""
        changed = sorted(changes.keys() & self.known.keys(), key=_place_in_map)
        if not changed:
            return self
        unused, known, facts = self.unused, dict(self.known), self.facts
        for key in changed:
            term = changes[key]
            if term is not None and term.size <= _LARGEST_UNNAMED:
                known[key] = term
                continue
            known[key] = self.formulas.variable(unused)
            unused += 1
            if term is not None:
                facts = (*facts, known[key].eq(term))
        return SymbolicState(self.formulas, unused, known, facts)

    def merge(self, other: "SymbolicState") -> "SymbolicState":
        """Holds wherever either does."""
        formulas, name = self.formulas, max(self.unused, other.unused)
        shared = _common_length(self.facts, other.facts)
        own, others = self.facts[shared:], other.facts[shared:]
        if own and others and (others[0] is negation(own[0]) or own[0] is negation(others[0])):
            test, own, others = own[0], own[1:], others[1:]
        else:
            test = formulas.variable(name)
        merged = SymbolicState(formulas, name + 1, self.known, self.facts[:shared])
        if own or others:
            merged = merged.learn(
                formulas.select(test, formulas.conjunction(own), formulas.conjunction(others))
            )
        return merged.revise(
            {
                key: formulas.select(test, term, other.known[key])
                for key, term in self.known.items()
                if term is not other.known[key]
            }
        )


def merge_any(first: SymbolicState | None, second: SymbolicState | None) -> SymbolicState | None:
    return first.merge(second) if first and second else first or second


def _common_length(first: tuple[Term, ...], second: tuple[Term, ...]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a is not b)
    return next(differing, min(len(first), len(second)))


def _place_in_map(key: Key) -> str:
    """A `PositiveMap` branches on the lowest bit first, and lists a node between its two subtrees."""
    return f"{key:b}"[:0:-1].replace("1", "2") + "1"
