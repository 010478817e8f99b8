"""Lowers the kernels of one compiled crate."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial

from cuq_lsp.base.budget import Budget
from cuq_lsp.ir.errors import IrError
from cuq_lsp.kernel.dataflow import DataFlow, Source, inputs
from cuq_lsp.kernel.expr import LINEAR_BLOCK, RANK, ZERO, Expr, Special, is_index
from cuq_lsp.kernel.origin import Lowered
from cuq_lsp.kernel.program import Kernel, Space
from cuq_lsp.kernel.stmt import (
    Assign,
    Assume,
    Because,
    Body,
    Havoc,
    If,
    MemoryStmt,
    Return,
    Stmt,
    Store,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import operands, rewrite, site_of, statements
from cuq_lsp.lower.accumulators import with_checked_accumulators
from cuq_lsp.lower.active_lanes import with_active_lanes
from cuq_lsp.lower.clusters import distribute, with_exact_scopes
from cuq_lsp.lower.errors import CannotLower, Spill, Unmodelled
from cuq_lsp.lower.fingerprint import Fingerprints
from cuq_lsp.lower.interpreter.machine import Frame, Machine, Outcome, RetryState
from cuq_lsp.lower.interpreter.parameters import kernel_argument
from cuq_lsp.lower.interpreter.walker import enter
from cuq_lsp.lower.named_barriers import with_one_barrier_zero
from cuq_lsp.lower.output.emitter import Emitter
from cuq_lsp.lower.output.structure import structure
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.program.libraries import Libraries
from cuq_lsp.lower.program.program import Program
from cuq_lsp.lower.proxies import with_judged_proxies
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import LOCAL
from cuq_lsp.rust import Compiled, KernelSource

MAX_BODY_BYTES = 64 << 20
_GENERATED_NAME = "__cuda_oxide_arg_"  # in the entry point of a generic kernel


class Lowerer:
    """Making one costs little: nothing is parsed until a kernel is lowered."""

    def __init__(self, compiled: Compiled, shows_unwritten: bool = False) -> None:
        """With `shows_unwritten`, each local that may be read before it is written becomes a buffer, and the
        result of a call or an instruction that is not modelled depends on its operands.
        """
        self._compiled, self._shows_unwritten = compiled, shows_unwritten
        self._libraries = Libraries(compiled)
        self._fingerprints = Fingerprints(compiled, self._libraries.local)

    def fingerprint(self, source: KernelSource) -> str:
        """Equal fingerprints give equal kernels, and origins that differ at most in their spans."""
        return self._fingerprints.of(source)

    def lower(self, source: KernelSource, budget: Budget | None = None) -> Lowered:
        """Not yet simplified. Raises CannotLower, or what the budget raises."""
        self._libraries.budget = budget or Budget()
        try:
            self._program.probes.kernel = source.item_span
            return self._lower(self._instance(source), source)
        except CannotLower as problem:
            raise CannotLower(problem.reason, problem.span or source.name_span) from None
        except (MirError, Unmodelled) as problem:
            raise CannotLower(f"its MIR is unfamiliar ({problem})", source.name_span) from None
        except IrError as problem:
            raise CannotLower(f"its IR is unfamiliar ({problem})", source.name_span) from None
        except RecursionError:
            raise CannotLower("its calls, loops and types are nested too deeply", source.name_span) from None

    def _lower(self, instance: Instance, source: KernelSource) -> Lowered:
        """Starts again if a local does not fit registers, or a pointer in memory is overwritten."""
        retry = RetryState(shows_unwritten=self._shows_unwritten)
        while True:
            machine = Machine(self._program, instance, retry, enter)
            machine.cluster, machine.out.boxes = source.cluster, dict(source.boxes)
            try:
                machine.attempt(machine.out.point, partial(_enter_kernel, machine, instance, source))
            except Spill as spill:
                assert spill.slot not in retry.spilled
                retry.spilled.add(spill.slot)
                retry.pointers.followed.clear()
                continue
            body = structure(machine.out.entry)
            if not machine.must_start_again(body):
                return with_active_lanes(_finished(machine, body))

    def _instance(self, source: KernelSource) -> Instance:
        function = self._compiled.ir.functions.get(source.symbol)
        if instance := source.crate and function and self._program.instances.of(function):
            return instance
        bodies = [item for item in self._libraries.local.named(source.mir_path) if item.kind == "fn"]
        if len(bodies) != 1:
            raise CannotLower("rustc printed no MIR for it")
        if len(bodies[0].text) > MAX_BODY_BYTES:
            raise CannotLower(f"its MIR is larger than {MAX_BODY_BYTES >> 20} MB")
        if instance := function and self._program.instances.of(function):
            return instance
        if (
            source.is_generic and source.plain
        ):  # it stands for all its instances, so no call of it is resolved
            return self._program.instances.uncompiled(bodies[0], LOCAL, {})
        raise CannotLower(
            "it is generic, and its crate launches no instance of it"
            if source.is_generic
            else "rustc compiled no code for it"
        )

    @cached_property
    def _program(self) -> Program:
        return Program(self._compiled, self._libraries)


def _enter_kernel(machine: Machine, instance: Instance, source: KernelSource) -> list[Outcome]:
    body, frame = instance.body, Frame(0, instance, None)
    names = body.parameter_names()
    written = source.parameters if len(source.parameters) == body.parameter_count else ()
    arguments, taken = [], Counter[str]()
    if instance.function and instance.function.subprogram:
        signature = [frame.type_of(local) for local in range(body.parameter_count + 1)]
        machine.types.resolver.note_call(signature, instance.function.subprogram)
    for local in range(1, body.parameter_count + 1):
        name, span = names.get(local, (f"_{local}", None))
        span = written[local - 1].span if written else span
        if written and name.startswith(_GENERATED_NAME):
            name = written[local - 1].name
        taken[name] += 1  # macros can give two parameters one name
        name += f" #{taken[name]}" * (taken[name] > 1)
        arguments.append(kernel_argument(machine, name, frame.type_of(local), span))
    return enter(machine, instance, arguments)


def _with_fixed_maps(out: Emitter, body: Body) -> Body:
    """A tensor copy's read of its map is not modelled."""
    maps = {each for each in out.tensors.values() if out.buffers[each].space is not Space.LOCAL}

    def judged(stmt: Stmt) -> Body:
        if isinstance(stmt, Store | Update) and stmt.access.buffer in maps:
            return Unsupported(out.site_beside(stmt.site, "a write to a tensor map")), stmt
        return (stmt,)

    return rewrite(body, judged) if maps else body


def _with_own_tensor_memory(out: Emitter, body: Body) -> Body:
    """Columns that a kernel has not allocated are not its own. It is refused only at its end, so that
    conflicts among its accesses are still found.
    """
    uses = {site: out.ptx_of(site) for site in filter(None, map(site_of, statements(body)))}
    accesses = (each.site for each in statements(body) if isinstance(each, MemoryStmt))
    first = next((site for site in accesses if uses[site].startswith("tcgen05")), None)
    if first is None or any(ptx.startswith("tcgen05.alloc") for ptx in uses.values()):
        return body
    reason = "tensor memory that the kernel does not allocate"
    out.doubt = f"it uses {reason}"

    def judged(stmt: Stmt) -> Body:
        # A test of lanes or bounds would be one of a made-up address.
        if isinstance(stmt, Assume) and stmt.because is Because.BOUNDS:
            return (If(stmt.site, stmt.condition, (), (Unsupported(out.site_beside(first, reason)),)),)
        return (Unsupported(out.site_beside(first, reason)), stmt) if isinstance(stmt, Return) else (stmt,)

    return rewrite((*body, Return()), judged)


def _finished(machine: Machine, body: Body) -> Lowered:
    out, cluster = machine.out, machine.cluster or 1
    first: list[Stmt] = [Assign(register, ZERO) for register in sorted(out.starts_at_zero)]
    first += (Havoc(out.site(what), register, 64) for register, what in out.starts_arbitrary.items())
    body = with_judged_proxies(out, with_one_barrier_zero(out, body))
    body = _with_own_tensor_memory(out, with_checked_accumulators(out, body))
    body = with_exact_scopes(out, distribute(out, (*first, *_with_fixed_maps(out, body)), cluster))
    kernel = Kernel(
        tuple(out.params), tuple(out.buffers), body, initially=tuple(out.initially), cluster=cluster
    )
    sites = sorted({site for site in map(site_of, statements(body)) if site is not None})
    origins = {site: out.origin(site) for site in sites}
    contracts = tuple(machine.contracts.items())
    names, buffers = tuple(out.param_names), tuple(out.buffer_origins)
    hides = bool(machine.retry.unwritten) and not machine.retry.shows_unwritten
    return Lowered(
        kernel,
        origins,
        names,
        buffers,
        contracts,
        machine.pointers.uses_addresses,
        hides,
        out.unspecified_bytes,
        out.doubt,
        unstated_boxes=tuple(out.unstated_boxes.items()),
        hidden_reads=_indices_behind(out.unfollowed, body),
    )


def _indices_behind(values: Sequence[Expr], body: Body) -> frozenset[Special]:
    """A linear number, such as that behind a lane's, is a use of no axis."""

    def reads(expr: Expr) -> set[Source]:
        if expr in (RANK, LINEAR_BLOCK):
            return set()
        return set().union(*map(reads, parts)) if (parts := operands(expr)) else inputs(expr)

    sources = DataFlow(body, reads).behind(*values) if values else ()
    return frozenset(each for each in sources if isinstance(each, Special) and is_index(each))
