"""Compiles a copy of the crate with questions added to it, and reads rustc's answers."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.folders import cache_folder
from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.base.text import apply_edits, digest, write_atomically
from cuq_lsp.ir.debug import Node
from cuq_lsp.ir.module import Module
from cuq_lsp.rust import flags
from cuq_lsp.rust.compiled import Compiled
from cuq_lsp.rust.compiler import print_again
from cuq_lsp.rust.model import BuildFailed, CompileError

# The first byte is no `bool`, so rustc refuses the value and shows all its bytes.
_HELPERS = """
mod __cuq {
    use ::core::mem::{ManuallyDrop, MaybeUninit};
    pub struct Other;
    #[repr(C)] pub struct Bytes<const N: usize>(bool, [MaybeUninit<u8>; N]);
    #[repr(C, packed)] struct Marked<T>(u8, T);
    union Both<T, const N: usize> { value: ManuallyDrop<Marked<T>>, bytes: ManuallyDrop<Bytes<N>> }
    pub const fn size<T>(value: T) -> usize { ::core::mem::forget(value); ::core::mem::size_of::<T>() }
    pub const fn bytes<T, const N: usize>(value: T) -> Bytes<N> {
        ManuallyDrop::into_inner(unsafe { Both { value: ManuallyDrop::new(Marked(2, value)) }.bytes })
    }
    pub const fn one<T>(value: &T) -> T { unsafe { ::core::ptr::read(value) } }
    pub const fn all<T, const N: usize>(items: &[T]) -> [T; N] {
        unsafe { items.as_ptr().cast::<[T; N]>().read() }
    }
}
"""
# Expressions for a constant, for what it refers to, and for the items of a slice.
ITSELF, REFERENT, ITEMS = "{0}", "crate::__cuq::one({0})", "crate::__cuq::all::<_, {{ {0}.len() }}>({0})"
_PROBE = (
    " const _: crate::__cuq::Bytes<{{ crate::__cuq::size({0}) }}> = crate::__cuq::bytes({0});"
    " const _: crate::__cuq::Other = /*cuq{1}*/ ({0}, ::core::marker::PhantomData::<{2}>);"
)
_PROBE_END = re.compile(rb"/\*cuq(\d+)\*/")
_TYPE_PROBE = "cuq_type_probe"
_ROWS = re.compile(r"the raw bytes of the constant \(.*\) \{\n((?: .*\n)*)\}")
_FOUND = re.compile(r"found tuple `(.*)`")


@dataclass(frozen=True)
class Question:
    expression: str
    beside: Span | None  # an item whose scope it is asked in; None for the crate's root
    types: str = "()"  # a tuple of those that the expression names and that rustc is to say back
    is_foreign: bool = False  # the crate's own source has no say in it


@dataclass(frozen=True)
class Answer:
    types: str  # a tuple of its type and of `PhantomData` of the question's types, as MIR prints it
    rows: str  # one byte of ours and then the value, as MIR prints memory


def evaluate_constants(
    compiled: Compiled, questions: Sequence[Question], budget: Budget
) -> dict[Question, Answer]:
    """Leaves out what rustc does not answer. The run fails on purpose, and privacy errors do not stop it."""
    answers = {each: kept for each in questions if (kept := _kept(compiled, each))}
    if asked := [each for each in questions if each not in answers]:
        probes = (
            (each.beside, _PROBE.format(each.expression, number, each.types))
            for number, each in enumerate(asked)
        )
        overlay = _with_items(compiled, [*probes, (None, _HELPERS)])
        try:
            print_again(compiled, flags.FOR_PROBES, budget, overlay)
        except CompileError as error:
            answers |= {asked[number]: answer for number, answer in _answers(error.records, overlay).items()}
        for question in asked:
            if question.is_foreign and question in answers:
                with contextlib.suppress(OSError):
                    write_atomically(
                        _file(compiled, question), json.dumps(astuple(answers[question])).encode()
                    )
    return answers


def describe_type(
    compiled: Compiled, name: str, beside: Span | None, budget: Budget
) -> tuple[Module, Node] | None:
    """The debug information of a function that takes a pointer to the type."""
    probe = f" #[unsafe(no_mangle)] fn {_TYPE_PROBE}(_: *const {name}) {{}}"
    try:
        module = Module(
            print_again(compiled, flags.FOR_TYPE_PROBES, budget, _with_items(compiled, [(beside, probe)])).ir
        )
    except (CompileError, BuildFailed):
        return None
    function = module.functions.get(_TYPE_PROBE)
    return (module, function.subprogram) if function and function.subprogram else None


def _with_items(compiled: Compiled, items: Iterable[tuple[Span | None, str]]) -> dict[str, str]:
    """No line of the user's moves."""
    root = next(iter(compiled.sources))
    added: dict[Span | None, str] = defaultdict(str)
    for beside, text in items:
        added[beside] += text
    edits = defaultdict(list)
    for beside, text in added.items():
        if beside:
            end = Span(beside.file, beside.end_line, beside.end_column, beside.end_line, beside.end_column)
            edits[beside.file].append(Edit(end, text))
    overlay = {file: apply_edits(text, edits[file]) for file, text in compiled.sources.items()}
    return overlay | {root: f"{overlay[root]}\n{added[None]}"}


def _answers(errors: Sequence[Mapping[str, Any]], overlay: Mapping[str, str]) -> dict[int, Answer]:
    """A numbered comment lies between the error that shows a value and that which shows its type."""
    marks = {file: [*_PROBE_END.finditer(text.encode())] for file, text in overlay.items() if "/*cuq" in text}
    rows: dict[int, str] = {}
    types: dict[int, str] = {}
    for error in errors:
        notes = "\n".join(note["message"] for note in error["children"])
        for place in (each for each in error["spans"] if each["is_primary"]):
            around = marks.get(str(Path(place["file_name"]).resolve()), [])
            before = [int(mark[1]) for mark in around if mark.end() + 1 == place["byte_start"]]
            after = [int(mark[1]) for mark in around if mark.start() > place["byte_start"]]
            if before and (found := _FOUND.search(notes)):
                types[before[0]] = found[1]
            elif after and (found := _ROWS.search(notes)):
                rows[after[0]] = found[1]
    return {number: Answer(types[number], rows[number]) for number in rows.keys() & types.keys()}


def _kept(compiled: Compiled, question: Question) -> Answer | None:
    try:
        return Answer(*json.loads(_file(compiled, question).read_bytes())) if question.is_foreign else None
    except (OSError, ValueError, TypeError):
        return None


def _file(compiled: Compiled, question: Question) -> Path:
    is_core = set(re.findall(r"(?<![\w>])::(\w+)", question.expression)) <= {"core"}
    basis = (compiled.toolchain.identity, compiled.ir.target) if is_core else compiled.dependencies_digest
    return cache_folder("constants") / digest(repr((basis, _PROBE, question.expression)))
