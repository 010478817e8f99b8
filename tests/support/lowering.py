"""Compiles Rust text with the real rustc, lowers it, and runs the result."""

from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.program import Initially, Launch
from cuq_lsp.kernel.stmt import Unsupported
from cuq_lsp.kernel.walk import statements
from cuq_lsp.lower import Lowerer
from cuq_lsp.rust import Unit, compile_unit
from cuq_lsp.search.run import run


def compile_file(path):
    return compile_unit(Unit(path.resolve()), Budget())


def compile_text(folder, text):
    path = folder / "kernel.rs"
    path.write_text(text, encoding="utf-8")
    return compile_file(path)


def lower_text(folder, text):
    compiled = compile_text(folder, text)
    [source] = compiled.kernels
    return Lowerer(compiled).lower(source)


def of_kind(lowered, kind):
    return [stmt for stmt in statements(lowered.kernel.body) if isinstance(stmt, kind)]


def refusals(lowered):
    """Why each `Unsupported` is there."""
    return [lowered.origins[stmt.site].operation for stmt in of_kind(lowered, Unsupported)]


def launch(lowered, threads=1, words=(), **arguments):
    """Runs one block. `words` fills the first buffer, and an argument that is not given is 0."""
    values = tuple(arguments.get(name, 0) for name in lowered.param_names)
    memory = tuple(Initially(0, 4 * index, 4, word) for index, word in enumerate(words))
    return run(lowered.kernel, Launch((1, 1, 1), (threads, 1, 1), values, memory))
