"""The state of one attempt to lower a kernel."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from cuq_lsp.base.spans import Span
from cuq_lsp.kernel.expr import Expr
from cuq_lsp.kernel.origin import Borrow
from cuq_lsp.kernel.stmt import Body, Unsupported
from cuq_lsp.lower.errors import Spill, Stopped, Unmodelled
from cuq_lsp.lower.interpreter.borrows import Borrows
from cuq_lsp.lower.interpreter.shared_arrays import SharedArrays
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.output.graph import OpenPath
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.program.program import Program
from cuq_lsp.lower.storage.access import Storage
from cuq_lsp.lower.storage.memory import Memory
from cuq_lsp.lower.storage.stored import StoredPointers
from cuq_lsp.lower.values.merging import Route
from cuq_lsp.lower.values.model import Int, Pointer, Slot, Value
from cuq_lsp.mir.body import InlinedCall, Line
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import Type

_T = TypeVar("_T")
Outcome = tuple[OpenPath, Value]  # one way for a call to return


@dataclass(eq=False)
class Frame:
    """One call being lowered. Its number depends only on the calls that lead to it."""

    number: int
    instance: Instance
    caller: "Position | None"
    live: int = -1  # a bit set of the locals that may still be read
    borrows: Borrows | None = None  # None where the backend makes no use of them
    _types: dict[int, Type] = field(default_factory=dict)

    def type_of(self, local: int) -> Type:
        found = self._types.get(local)
        if found is None:
            found = self._types[local] = self.concrete(self.instance.body.local_type(local))
        return found

    def concrete(self, subject: Type) -> Type:
        return self.instance.concrete(subject)


@dataclass(frozen=True, slots=True)
class Position:
    frame: Frame
    block: int
    line: Line | None

    def spans(self) -> tuple[Span, ...]:
        own = self.line.span if self.line else self.frame.instance.body.span
        found = [own, *(call.span for call in self.calls())]
        return tuple(filter(None, found)) or tuple(filter(None, [self.frame.instance.body.span]))

    def calls(self) -> list[InlinedCall]:
        """The calls that lead here from the kernel, innermost first, whoever inlined them."""
        body, caller = self.frame.instance.body, self.frame.caller
        calls = body.inlined_calls(self.line.scope) if self.line else []
        if caller is None:
            return calls
        return [*calls, InlinedCall(body.name, caller.line.span if caller.line else None), *caller.calls()]

    def borrows(self) -> dict[Borrow, bool]:
        caller, own = self.frame.caller, self.frame.borrows
        outer = caller.borrows() if caller else {}
        return outer | own.at(self.line, caller.spans() if caller else ()) if own and self.line else outer


@dataclass(frozen=True)
class Summary:
    """What a function that only computes gives. Of the numbers in it, only the types count."""

    changes: dict[int, Value]  # for each argument, the part of its referent that is written
    result: Value
    # For each of those numbers, the arguments that it is computed from, and which of their elements.
    sources: dict[Expr, list[tuple[int, Hashable]]]


@dataclass
class RetryState:
    """What an attempt passes on to the next."""

    frames: dict[Hashable, int] = field(default_factory=dict)
    spilled: set[Slot] = field(default_factory=set)
    unwritten: set[Slot] = field(default_factory=set)  # locals that may be read before they are written
    shows_unwritten: bool = False  # whether those are kept in memory, without contents at first
    pointers: StoredPointers = field(default_factory=StoredPointers)
    shared: SharedArrays = field(default_factory=SharedArrays)
    steps: int = 0
    summaries: dict[Instance, Summary | None] = field(default_factory=dict)


Enter = Callable[["Machine", Instance, Sequence[Value]], list[Outcome]]


class Machine:
    """`enter` lowers a call of a printed body. It is passed in because it depends on nearly everything."""

    def __init__(self, program: Program, root: Instance, retry: RetryState, enter: Enter) -> None:
        self.program = program
        self.types = program.types
        self.retry = retry
        self.enter = enter
        self.out = Emitter(Position(Frame(0, root, None), 0, None))
        memory = Memory(self.out, self.types, retry.pointers)
        self.storage = Storage(
            self.out, self.types, memory, retry.spilled, retry.unwritten if retry.shows_unwritten else ()
        )
        self.pointers = self.storage.pointers
        self.frames: list[Frame] = []
        self.cluster: int | None = None  # the blocks in one, where that is stated
        self.checks_indices = True  # the backend may be told to leave the checks out
        self.contracts: dict[Expr, Span | None] = {}
        self.varying: dict[tuple[int, int], dict[tuple[Slot, Route], Int]] = {}  # by frame and loop
        self.constants: dict[Hashable, tuple[Value, Type]] = {}
        self.running_constants: tuple[Instance, ...] = ()
        self.kept: list[Value] = []  # results on their way to the caller, which no local holds yet
        self.constant_steps = 0
        # The buffers that inline PTX declared outside braces, by name, each with the calls that led there.
        self.ptx_variables: dict[str, dict[tuple[InlinedCall, ...], int]] = {}
        self._kernel = root.body.name

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def position(self) -> Position:
        assert isinstance(self.out.position, Position)
        return self.out.position

    @property
    def evaluating_constant(self) -> bool:
        return bool(self.running_constants)

    @property
    def is_in_compiled_code(self) -> bool:
        """The IR has overflow checks on, so it may lack code that only a build without them runs."""
        pairing = self.program.pairing(self.frame.instance)
        return pairing is not None and pairing.is_compiled(self.position.block)

    @contextmanager
    def keeping(self, value: Value) -> Iterator[None]:
        """The locals that the value points to stay alive meanwhile."""
        self.kept.append(value)
        try:
            yield
        finally:
            self.kept.pop()

    def number(self, key: Hashable) -> int:
        """For a frame, or for anything else that owns slots."""
        return self.retry.frames.setdefault(key, len(self.retry.frames) + 1)

    def temporary(self, value: Value, subject: Type, key: int = 0) -> Pointer:
        """A pointer to a copy of the value. Two of one type in one block need keys of their own."""
        slot = (self.number((self.frame.number, self.position.block, subject, key)), 0)
        pointer = self.storage.local(slot, subject, lambda: "a temporary")
        self.storage.write(pointer, subject, value)
        return pointer

    def must_start_again(self, body: Body) -> bool:
        """Whether the finished kernel refutes something that this attempt supposed."""
        refuted = self.retry.pointers.learn(body, self.out.buffer_origins)
        return self.retry.shared.learn(lambda: self.program.shared_copies(self._kernel)) or refuted

    def attempt(self, point: OpenPath, action: Callable[[], list[_T]]) -> list[_T]:
        """Goes on from a point. Gives nothing if the path ends there, as in a panic or `Unsupported`."""
        self.out.point = point
        try:
            return action()
        except Stopped:
            return []
        except Spill as spill:
            if spill.slot not in self.storage.constants:
                raise
            self.out.emit(Unsupported(self.out.site("a constant that is read as another type")))
            return []
        except (Unmodelled, MirError) as problem:
            reason = f"unfamiliar MIR ({problem})" if isinstance(problem, MirError) else str(problem)
            self.out.emit(Unsupported(self.out.site(reason)))
            return []
