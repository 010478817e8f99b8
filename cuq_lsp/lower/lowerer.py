"""Lowers the kernels of one compiled crate."""

from functools import cached_property, partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Kernel
from cuq_lsp.kernel.stmt import Body
from cuq_lsp.kernel.walk import site_of, statements
from cuq_lsp.lower.errors import CannotLower, Spill, Unmodelled
from cuq_lsp.lower.fingerprint import Fingerprints
from cuq_lsp.lower.interpreter import constants
from cuq_lsp.lower.interpreter.machine import Frame, Lessons, Machine, Outcome, Program
from cuq_lsp.lower.interpreter.parameters import kernel_argument
from cuq_lsp.lower.interpreter.walker import enter
from cuq_lsp.lower.output.structure import structure
from cuq_lsp.lower.program.items import Instance, Items
from cuq_lsp.lower.program.layout import Layouts
from cuq_lsp.lower.program.libraries import Libraries
from cuq_lsp.lower.program.types import Types
from cuq_lsp.lower.values.model import Int
from cuq_lsp.mir import body as mir
from cuq_lsp.mir.crate import Crate
from cuq_lsp.mir.parser import parse_type
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import Amount, Path, Type, named
from cuq_lsp.rust import Compiled, KernelSource

MAX_BODY_BYTES = 64 << 20
_NO_BODY = mir.Body("const", "", "", "")


class Lowerer:
    """Making one costs little: nothing is parsed until a kernel is lowered."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        self._crate = Crate(compiled.mir)
        self._fingerprints = Fingerprints(compiled, self._crate)
        self._libraries = Libraries(compiled)

    def fingerprint(self, source: KernelSource) -> str:
        """Equal fingerprints give equal kernels, and origins that differ at most in their spans."""
        return self._fingerprints.of(source)

    def lower(self, source: KernelSource, budget: Budget | None = None) -> Lowered:
        """Not yet simplified. Raises CannotLower, or what the budget raises."""
        self._libraries.budget = budget or Budget()
        try:
            return self._lower(self._instance(source), source)
        except CannotLower as problem:
            raise CannotLower(problem.reason, problem.span or source.name_span) from None
        except (MirError, Unmodelled) as problem:
            raise CannotLower(f"its MIR is unfamiliar ({problem})", source.name_span) from None
        except RecursionError:
            raise CannotLower("its calls, loops and types are nested too deeply", source.name_span) from None

    def _lower(self, instance: Instance, source: KernelSource) -> Lowered:
        """Starts again if a local does not fit registers, or a pointer in memory is overwritten."""
        lessons = Lessons()
        while True:
            machine = Machine(self._program, instance, lessons, enter)
            try:
                machine.attempt(machine.out.point, partial(_enter_kernel, machine, instance, source))
            except Spill as spill:
                assert spill.slot not in lessons.spilled
                lessons.spilled.add(spill.slot)
                lessons.pointers.followed.clear()
                continue
            body = structure(machine.out.entry)
            if not machine.must_start_again(body):
                return _finished(machine, body)

    def _instance(self, source: KernelSource) -> Instance:
        bodies = [item for item in self._crate.named(source.mir_path) if item.kind == "fn"]
        if len(bodies) != 1:
            raise CannotLower("rustc printed no MIR for it")
        if len(bodies[0].text) > MAX_BODY_BYTES:
            raise CannotLower(f"its MIR is larger than {MAX_BODY_BYTES >> 20} MB")
        if source.generics and not source.instance and not source.plain:
            raise CannotLower("it is generic, and its crate launches no instance of it")
        arguments = map(self._generic_argument, source.instance)
        return Instance(bodies[0], dict(zip(map(named, source.generics), arguments, strict=False)))

    def _generic_argument(self, text: str) -> Type:
        sequence = parse_type(f"Instance<{text}>")
        assert isinstance(sequence, Path)
        given = sequence.arguments[0]
        return (
            given
            if isinstance(given, Amount) or "::" in text
            else self._program.types.source.written(text, (), {})
        )

    @cached_property
    def _program(self) -> Program:
        types = Types(self._compiled, self._libraries, self._constant)
        items = Items(self._compiled, self._crate, types, self._libraries)
        return Program(self._compiled, types, Layouts(types), items, lambda: self._libraries.budget.check())

    def _constant(self, path: Path) -> int | None:
        machine = Machine(self._program, Instance(_NO_BODY, {}), Lessons(), enter)
        value = constants.named_value(machine, path)
        return value.known if isinstance(value, Int) else None


def _enter_kernel(machine: Machine, instance: Instance, source: KernelSource) -> list[Outcome]:
    body, frame = instance.body, Frame(0, instance, None)
    names = body.parameter_names()
    written = source.parameters if len(source.parameters) == body.parameter_count else ()
    arguments = []
    for local in range(1, body.parameter_count + 1):
        name, span = names.get(local, (f"_{local}", None))
        span = written[local - 1].span if written else span
        arguments.append(kernel_argument(machine, name, frame.type_of(local), span))
    return enter(machine, instance, arguments)


def _finished(machine: Machine, body: Body) -> Lowered:
    out = machine.out
    kernel = Kernel(tuple(out.params), tuple(out.buffers), body, initially=tuple(out.initially))
    sites = sorted({site for site in map(site_of, statements(body)) if site is not None})
    origins = {site: out.origin(site) for site in sites}
    contracts = tuple(machine.contracts.items())
    return Lowered(kernel, origins, tuple(out.param_names), tuple(out.buffer_origins), contracts)
