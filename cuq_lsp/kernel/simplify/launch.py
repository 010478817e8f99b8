"""The bounds on arguments, indices and sizes that hold in every launch that a kernel allows."""

from math import inf, prod

from cuq_lsp.kernel.expr import Binary, Expr, Geometry, Op, Param, Special
from cuq_lsp.kernel.intervals import Range
from cuq_lsp.kernel.program import MAX_BLOCK, MAX_BLOCK_THREADS, MAX_THREADS, Kernel
from cuq_lsp.kernel.simplify.bounds import KnownBounds
from cuq_lsp.kernel.simplify.conditions import truth
from cuq_lsp.kernel.simplify.normalise import normalise
from cuq_lsp.kernel.simplify.terms import Atom, Kind, leaf

_AXES = range(3)


def launch_bounds(kernel: Kernel) -> KnownBounds:
    always: dict[Atom, Range] = {
        leaf(Param(index)): (param.lowest, param.highest) for index, param in enumerate(kernel.params)
    }
    for axis in _AXES:
        always[_atom(Geometry.BLOCK_DIM, axis)] = (1, MAX_BLOCK[axis])
        always[_atom(Geometry.GRID_DIM, axis)] = (1, MAX_THREADS)
    _bound_indices(always)
    required = _required(kernel, KnownBounds(always))
    always.update({atom: required.atom_range(atom) for atom in always})
    _bound_indices(always)
    bounds = KnownBounds(always)
    for axis in _AXES:
        _relate_indices(bounds, axis)
    return _required(kernel, bounds)


def _atom(geometry: Geometry, axis: int) -> Atom:
    return leaf(Special(geometry, axis))


def _required(kernel: Kernel, bounds: KnownBounds) -> KnownBounds:
    for condition in kernel.requires:
        bounds.learn(truth(normalise(condition, {}, bounds), bounds))
    return bounds


def _bound_indices(always: dict[Atom, Range]) -> None:
    least_block = prod(always[_atom(Geometry.BLOCK_DIM, axis)][0] for axis in _AXES)
    for axis in _AXES:
        fewest, most = always[_atom(Geometry.GRID_DIM, axis)]
        most = max(fewest, min(most, MAX_THREADS // least_block))
        always[_atom(Geometry.GRID_DIM, axis)] = (fewest, most)
        always[_atom(Geometry.BLOCK_IDX, axis)] = (0, most - 1)
        always[_atom(Geometry.THREAD_IDX, axis)] = (0, always[_atom(Geometry.BLOCK_DIM, axis)][1] - 1)
    always[Atom(Kind.RANK)] = (0, MAX_BLOCK_THREADS - 1)


def _relate_indices(bounds: KnownBounds, axis: int) -> None:
    def at_most(expr: Expr, limit: int) -> None:
        bounds.bound(normalise(expr, {}, bounds), (-inf, limit))

    thread, block, size, blocks = (Special(geometry, axis) for geometry in Geometry)
    at_most(Binary(Op.SUB, thread, size), -1)
    at_most(Binary(Op.SUB, block, blocks), -1)
    at_most(Binary(Op.MUL, blocks, size), MAX_THREADS)
    at_most(Binary(Op.ADD, Binary(Op.MUL, block, size), thread), MAX_THREADS - 1)
