"""Picks from a goal what bears on one thread's write to one buffer. Goals about all at once are slow.

A flag is a term for whether a thread has written the watched byte. Invariants have it as their last clause.
"""

from dataclasses import replace

from cuq_lsp.kernel.expr import Op, Var
from cuq_lsp.prove.arith.terms import SELECT, Term
from cuq_lsp.prove.phases.obligations import Goal


def about_one_write(goal: Goal) -> Goal | None:
    """The first flag that the goal supposes false is that of the thread which is to supply the byte."""
    clauses = {fact: _flag_clauses(fact) for fact in goal.facts}
    every_flag = {clause.operands[1] for each in clauses.values() for clause in each}
    denials = [each for each in goal.supposed if not every_flag.isdisjoint(_denied(each))]
    if not denials:
        return None
    flags, reasons = set(_denied(denials[0])), []
    for fact in goal.facts:  # the newest first, so a flag's earlier values come after it
        if wanted := [clause for clause in clauses[fact] if clause.operands[1] in flags]:
            reasons.append(fact)
            flags.update(flag for clause in wanted for flag in _denied(clause.operands[0])[:1])
    supposed = (each for each in goal.supposed if each not in denials[1:])
    others = (fact for fact in goal.facts if not clauses[fact])
    return replace(goal, supposed=(*supposed, *reasons), facts=tuple(others))


def _flag_clauses(fact: Term) -> list[Term]:
    arms = fact.operands[1:] if fact.head is SELECT else (fact,)
    parts = (part for arm in arms for part in arm.conjuncts() if part.head is Op.EITHER)
    return [
        part for part in parts if isinstance(part.operands[1].head, Var) or part.operands[1].head is SELECT
    ]


def _denied(fact: Term) -> tuple[Term, ...]:
    """What the fact says is 0 and, if that is a choice, its arms."""
    if fact.head is not Op.EQ or fact.operands[1].head != 0:
        return ()
    flag = fact.operands[0]
    return (flag, *flag.operands[1:]) if flag.head is SELECT else (flag,)
