"""A litmus test as written."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from cuq_lsp.kernel.expr import Expr


class LitmusError(Exception):
    """The file is no litmus test."""


class Unsupported(Exception):
    """The test is well formed, but cannot be decided."""


class Quantifier(Enum):
    EXISTS = "exists"
    NOT_EXISTS = "~exists"
    FORALL = "forall"


@dataclass(frozen=True)
class Register:
    thread: int
    name: str


Cell = Register | str  # a string names a location


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[int | str, ...]


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Column:
    cta: int
    gpu: int
    code: tuple[Instruction | Label, ...]


@dataclass(frozen=True)
class Litmus:
    initial: Mapping[Cell, int]
    columns: tuple[Column, ...]
    quantifier: Quantifier
    condition: Expr  # `Var(i)` is the final value of `observed[i]`
    observed: tuple[Cell, ...]
