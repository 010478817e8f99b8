"""Decides conditions on a kernel's arguments and sizes at one launch site, for all unknown host values."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce

from cuq_lsp.assume.slices import lengths_of
from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.evaluate import count
from cuq_lsp.kernel.expr import BLOCK, GRID, Binary, Const, Count, Expr, Op, Param, Select, Special, Var, Wrap
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import MAX_BLOCK, MAX_BLOCK_THREADS, MAX_THREADS, Scalar, Space
from cuq_lsp.kernel.walk import subexpressions
from cuq_lsp.rust import BYTES, KernelSource, StatedLaunch
from cuq_lsp.rust.host.values import binary
from cuq_lsp.smt import terms as smt
from cuq_lsp.smt.session import Answer, SmtSession

_RLIMIT = 300_000
_EXTENT = Scalar(32)
_SMALL = (8, 1024, 1 << 20)  # an example prefers symbols up to each of these in turn
_ONE_TYPE = (Op.ADD, Op.SUB, Op.MUL, Op.QUOT, Op.REM, Op.MIN, Op.MAX)
_INEXACT = (Op.AND, Op.OR, Op.XOR, Op.SHL, Op.SHR)


class HostFacts:
    """What holds whenever the launch happens. The host's own arithmetic is taken not to overflow."""

    def __init__(self, lowered: Lowered, source: KernelSource, launch: StatedLaunch, budget: Budget) -> None:
        self.launch = launch
        self.given = dict(_given(lowered, source, launch))
        self._params = lowered.kernel.params
        self._budget = budget
        self._session: SmtSession | None = None
        self._names: dict[Expr, str] = {}
        self._definitions: dict[Expr, tuple[str, str]] = {}
        self._facts = smt.both(*self._known())

    def decide(self, condition: Expr, supposing: Sequence[Expr] = ()) -> bool | None:
        """None unless it has one truth value in every launch from here that meets `supposing`."""
        holds = smt.truth(self._term(condition))
        supposed = smt.both(*(smt.truth(self._term(each)) for each in supposing))
        if isinstance(holds, bool) and supposed is True:
            return holds
        answers = [self._check(smt.both(supposed, each)) for each in (holds, smt.negated(holds))]
        return {(Answer.SAT, Answer.UNSAT): True, (Answer.UNSAT, Answer.SAT): False}.get(
            (answers[0], answers[1])
        )

    def example(self, supposing: Sequence[Expr] = ()) -> dict[Expr, int] | None:
        """Values of what the site gives or `supposing` names, with small symbols above 0 if it can."""
        supposed = smt.both(*(smt.truth(self._term(each)) for each in supposing))
        named = (
            part for each in supposing for part in subexpressions(each) if isinstance(part, Param | Special)
        )
        terms = {leaf: self._term(leaf) for leaf in (*self.given, *named)}
        symbols = [name for leaf, name in self._names.items() if isinstance(leaf, Var)]
        scales = [smt.both(*(smt.within(1, name, most) for name in symbols)) for most in _SMALL]
        for scale in (*scales, True):
            equal = [f"(= given{at} {smt.text(term)})" for at, term in enumerate(terms.values())]
            if self._check(smt.both(supposed, scale, *equal)) is Answer.SAT and self._session:
                values = self._session.values([f"given{at}" for at in range(len(terms))])
                return dict(zip(terms, values.values(), strict=True))
        return None

    @property
    def computes(self) -> bool:
        """Whether some value comes from arithmetic on symbols."""
        parts = (part for value in self.given.values() for part in subexpressions(value))
        return any(isinstance(part, Binary) and part.op in (Op.ADD, Op.SUB, Op.MUL) for part in parts)

    def _known(self) -> Iterator[smt.Formula]:
        for index, symbol in enumerate(self.launch.values.symbols):
            if symbol.type:
                yield from self._fitting(Var(index), symbol.type)
        for index, scalar in enumerate(self._params):
            yield from self._fitting(self.given.get(Param(index), Param(index)), scalar)
        for size, most in zip(BLOCK + GRID, (*MAX_BLOCK, *[MAX_THREADS] * 3), strict=True):
            yield from self._fitting(self.given.get(size, size), _EXTENT)
            yield smt.within(1, self._term(size), most)
        yield smt.within(1, reduce(partial(smt.binary, Op.MUL), map(self._term, BLOCK)), MAX_BLOCK_THREADS)

    def _fitting(self, expr: Expr, scalar: Scalar) -> Iterable[smt.Formula]:
        """Rust's operators take and give one type, so where a value goes tells the type of its parts."""
        yield smt.within(scalar.lowest, self._term(expr), scalar.highest)
        if isinstance(expr, Binary) and expr.op in _ONE_TYPE:
            yield from self._fitting(expr.left, scalar)
            yield from self._fitting(expr.right, scalar)

    def _term(self, expr: Expr) -> smt.Term:
        """What the solver cannot follow exactly is given a name, and so may be any number."""
        match expr:
            case Const(value):
                return value
            case Param() | Special() if expr in self.given:
                return self._term(self.given[expr])
            case Wrap(bits, signed, operand):
                return self._named(expr, smt.wrapped(bits, signed, self._term(operand)))
            case Select(condition, then, otherwise):
                return smt.choose(smt.truth(self._term(condition)), self._term(then), self._term(otherwise))
            case Count(what, operand) if isinstance(number := self._term(operand), int):
                return count(what, number)
            case Binary(op, left, right):
                first, second = self._term(left), self._term(right)
                if _is_exact(op, first, second):
                    return self._named(expr, smt.binary(op, first, second))
        return self._names.setdefault(expr, f"any{len(self._names)}")

    def _named(self, expr: Expr, term: smt.Term) -> smt.Term:
        """A term repeats its operands, so without names its text would double with each level."""
        if isinstance(term, int):
            return term
        self._definitions.setdefault(expr, (f"term{len(self._definitions)}", term))
        return self._definitions[expr][0]

    def _check(self, goal: smt.Formula) -> Answer:
        formula = smt.both(self._facts, goal)
        if formula is False:
            return Answer.UNSAT
        self._budget.check()
        if self._session is None:
            self._session = SmtSession()
        else:
            self._session.send("(pop)")
        names = (
            *self._names.values(),
            *(f"given{at}" for at in range(len(self._params) + len(BLOCK + GRID))),
        )
        self._session.send(
            "(push)",
            *(f"(declare-const {name} Int)" for name in names),
            *(f"(define-fun {name} () Int {term})" for name, term in self._definitions.values()),
            f"(assert {smt.text(formula)})",
        )
        answer = self._session.check_afresh(_RLIMIT, self._budget.left().wall)
        self._budget.check_time()
        return answer


def _is_exact(op: Op, left: smt.Term, right: smt.Term) -> bool:
    if op in (Op.SHL, Op.SHR):
        return isinstance(right, int) and 0 <= right <= _EXTENT.bits
    return op not in _INEXACT or (isinstance(left, int) and isinstance(right, int))


def _given(lowered: Lowered, source: KernelSource, launch: StatedLaunch) -> Iterator[tuple[Expr, Expr]]:
    """The arguments and sizes for which the site has an expression."""
    values, params = launch.values, lowered.kernel.params
    yield from ((size, value) for size, value in zip(BLOCK + GRID, values.sizes, strict=True) if value)
    passed = {
        parameter.name + suffix: value
        for parameter, numbers in zip(source.parameters, values.arguments, strict=False)
        for suffix, value in numbers
    }
    for index, (name, scalar) in enumerate(zip(lowered.param_names, params, strict=True)):
        if name in passed and not (scalar.is_float or scalar.is_length):
            yield Param(index), passed[name]
    for buffer, length in lengths_of(lowered).items():
        origin = lowered.buffer_origins[buffer]
        is_shared = lowered.kernel.buffers[buffer].space is Space.SHARED
        size = values.shared_bytes if is_shared else passed.get(origin.name + BYTES)
        if size and params[length.index].is_length:
            yield length, binary(Op.QUOT, size, Const(origin.shape.size))
