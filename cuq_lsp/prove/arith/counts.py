"""Finds the lemmas about counted bits that z3's model violates: powers of two, and ranks among set bits."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product

from cuq_lsp.kernel.expr import BitCount, Op
from cuq_lsp.prove.arith import lemmas
from cuq_lsp.prove.arith.abstraction import Guess
from cuq_lsp.prove.arith.lemmas import Lemma
from cuq_lsp.prove.arith.terms import Head, Term

Atoms = Mapping[Head, Sequence[Term]]


def count_lemmas(atoms: Atoms, powers: Sequence[Term], guess: Guess) -> Iterator[Lemma]:
    ranks = list(_ranks(atoms, powers, guess))
    yield from ranks or _powers_of_two(atoms, powers, guess)


def _powers_of_two(atoms: Atoms, powers: Sequence[Term], guess: Guess) -> Iterator[Lemma]:
    counts = atoms.get(BitCount.ONES, ())
    for t in counts:
        [a] = t.operands
        if isinstance(a.head, int):
            if a.head.bit_count() == 1 != guess(t):
                yield Lemma(lemmas.count_power, (a, a.table.make(a.head.bit_length() - 1)))
        elif guess(t) == 1:
            yield Lemma(lemmas.one_hot, (a,))
        else:
            equal = (each.operands[1] for each in powers if guess(each) == guess(a))
            yield from (Lemma(lemmas.count_power, (a, k)) for k in equal)
    for s, t in permutations(counts, 2):
        (a,), (b,) = s.operands, t.operands
        if guess(a) >> 1 == guess(b) >= 0 and guess(s) != guess(t) + guess(a) % 2:
            yield Lemma(lemmas.count_half, (a, b))
    for t in atoms.get(Op.AND, ()):
        for a, b in permutations(t.operands):
            if guess(t) == 0 and guess(a) == guess(b) + 1 > 1 and a.unknowns == b.unknowns:
                yield Lemma(lemmas.lowest_bit, (a, b))
                if t.operands != (a, b):
                    yield Lemma(lemmas.commute, (t,))


def _ranks(atoms: Atoms, powers: Sequence[Term], guess: Guess) -> Iterator[Lemma]:
    """Where a bit of a number is set, and the number is masked below that or a higher bit."""
    set_bits = [
        t.operands[0].operands
        for t in atoms.get(Op.MOD, ())
        if t.operands[0].head is Op.SHR and t.operands[1].head == 2 and guess(t) == 1
    ]
    for (v, i), t in product(set_bits, atoms.get(Op.AND, ())):
        for number, mask in permutations(t.operands):
            ends = (each.operands[1] for each in powers if guess(each) == guess(mask) + 1)
            for j in ends if guess(number) == guess(v) else ():
                if guess(j) >= guess(i):
                    yield Lemma(lemmas.bit_rank, (v, i, j if guess(j) > guess(i) else i))
                    if t.operands[0] is mask:
                        yield Lemma(lemmas.commute, (t,))
