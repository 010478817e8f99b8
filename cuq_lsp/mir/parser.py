"""Parses pieces of MIR text. Results are remembered by text, so an edit costs only what it changed."""

import functools
import hashlib
import os
import re
import tempfile
from importlib import resources
from typing import Any, cast

import lark

from cuq_lsp.base.folders import cache_folder
from cuq_lsp.mir.syntax import MirError, Operand, Statement, Terminator
from cuq_lsp.mir.transformer import ToSyntax
from cuq_lsp.mir.types import Path, Type
from cuq_lsp.mir.verbose import shortened

_STARTS = ["statement", "terminator", "operand", "type", "value_path"]
_REMEMBERED = 1 << 16
MAX_NESTING = 100
_BRACKET = re.compile(r"[(\[<&*]|[)\],]|(?<![-=])>")


def parse_statement(text: str) -> Statement:
    return cast(Statement, _parse("statement", text))


def parse_terminator(text: str) -> Terminator:
    return cast(Terminator, _parse("terminator", text))


def parse_operand(text: str) -> Operand:
    return cast(Operand, _parse("operand", text))


def parse_type(text: str) -> Type:
    return cast(Type, _parse("type", text))


def parse_path(text: str) -> Path:
    return cast(Path, _parse("value_path", text))


def warm_up() -> None:
    _parser()


@functools.lru_cache(maxsize=_REMEMBERED)
def _parse(start: str, text: str) -> Any:
    try:
        text = shortened(text)
        if len(text) > MAX_NESTING and _nesting(text) > MAX_NESTING:
            raise MirError(f"a type or place is nested more than {MAX_NESTING} deep")
        return _parser().parse(text, start=start)
    except (lark.LarkError, ValueError) as error:
        raise MirError(f"cannot read `{text if len(text) < 120 else text[:117] + '...'}`") from error


def _nesting(text: str) -> int:
    """Counts open brackets, and pointers to them, which recursion over the result will follow."""
    open_marks: list[str] = []
    deepest = 0
    for mark in _BRACKET.findall(text):
        if mark in "([<&*":
            open_marks.append(mark)
            deepest = max(deepest, len(open_marks))
            continue
        while open_marks and open_marks[-1] in "&*":
            open_marks.pop()
        if open_marks and mark != ",":
            open_marks.pop()
    return deepest


@functools.cache
def _parser() -> lark.Lark:
    """Building the tables takes far longer than loading them."""
    grammar = resources.files(__package__).joinpath("mir.lark").read_text("utf-8")
    key = hashlib.sha256(f"{lark.__version__}{_STARTS}{grammar}".encode()).hexdigest()[:16]
    saved = cache_folder("grammar") / f"mir-{key}"
    build = functools.partial(lark.Lark, grammar, parser="lalr", start=_STARTS, transformer=ToSyntax())
    if saved.exists():
        return build(cache=str(saved))  # lark rebuilds a damaged file
    try:
        with tempfile.TemporaryDirectory(dir=saved.parent) as folder:
            parser = build(cache=os.path.join(folder, "tables"))
            os.replace(os.path.join(folder, "tables"), saved)
            return parser
    except OSError:
        return build()
