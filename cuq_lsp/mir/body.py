"""One function, constant or static. Blocks, types and spans are read when first asked for."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cuq_lsp.base.spans import Span
from cuq_lsp.mir.parser import parse_operand, parse_statement, parse_terminator, parse_type
from cuq_lsp.mir.syntax import MirError, Operand, Statement, Terminator
from cuq_lsp.mir.types import Type
from cuq_lsp.mir.verbose import without_regions

TEMPORARY = "a temporary"  # the name of a local that has none
_BLOCK = re.compile(r"\n    bb(\d+)( \(cleanup\))?: \{\n")
_LINE_END = re.compile(
    r"; +// (?:in |bb\d+\[\d+\]: )scope (\d+) at (no-location|.*:\d+:\d+: \d+:\d+.*)((?:\n +//.*)*)\n"
)
_LOCAL = re.compile(r"\n +let (?:mut )?_(\d+): (.*?); +// (?:in|return place)")
_LOCAL_NAME = re.compile(r"debug (\w+) => _(\d+);")
_LOCAL_PLACE = re.compile(r"let (?:mut )?_(\d+): .*// in scope \d+ at (.*)")
_PARAMETER = re.compile(r"(?:^|, )_\d+: ")
_NAME = re.compile(r"\n    debug (\w+) => _(\d+); +// in scope 0 at (.*)")
_SCOPE = re.compile(r"\n( +)scope (\d+) (?:\(inlined (?:#\[track_caller\] )?(.*)\) \{ *// at (.*)|\{)")
_SPAN = re.compile(r"(.*):(\d+):(\d+): (\d+):(\d+)")
_CONSTANT_NOTE = re.compile(
    r"// \+ span: (.*)\n(?:.*user_ty.*\n)?.*// \+ const_: Const \{ ty: (.*?), val: (.*) \}"
)
_TARGETS = re.compile(r" -> (?:\[([^\[\]]*)\]|(bb\d+)|unwind [\w()]+)$")
_TARGET = re.compile(r"(?:^|, )(?:(\d+|otherwise|return|success|label): )?bb(\d+)(?=,|$)")
_VARIABLE = re.compile(r"\n +debug \W*(\w+)(.*?) => (.*?); +// in scope \d+ at (?:.*?:(\d+):\d+: \d+:\d+)?")
_NUMBERED_AS = re.compile(r"\n    // numbered (.*)")
_MENTION = re.compile(r"\b_(\d+)\b")
_WITHOUT_EFFECT = (
    "StorageLive(",
    "StorageDead(",
    "Deinit(",
    "Retag(",
    "PlaceMention(",
    "FakeRead(",
    "AscribeUserType(",
    "BackwardIncompatibleDropHint(",
    "Coverage::",
    "ConstEvalCounter",
    "nop",
)


@dataclass(frozen=True, slots=True)
class Line:
    """A statement or terminator with what its comments say."""

    code: str
    scope: int
    location: str
    notes: str

    @property
    def statement(self) -> Statement:
        return parse_statement(self.code)

    @property
    def span(self) -> Span | None:
        return parse_span(self.location)

    def constants(self) -> list[tuple[Span | None, str, str]]:
        """The span, type and value of each constant operand that is not a plain literal."""
        return [(parse_span(span), kind, value) for span, kind, value in _CONSTANT_NOTE.findall(self.notes)]


class BasicBlock:
    def __init__(self, text: str) -> None:
        parts = _LINE_END.split(text)
        lines = [
            Line(_without_debug_notes(parts[i]), int(parts[i + 1]), parts[i + 2], parts[i + 3])
            for i in range(0, len(parts) - 1, 4)
        ]
        if not lines:
            raise MirError("a block has no terminator")
        *statements, last = lines
        self.lines = [line for line in statements if not line.code.startswith(_WITHOUT_EFFECT)]
        found = _TARGETS.search(last.code)
        self.last = Line(last.code[: found.start()], last.scope, last.location, last.notes) if found else last
        # By label: "return", "success", "otherwise", a switch value, or "" for the only target.
        self.targets = _targets(found[1] or found[2] or "") if found else {}

    @property
    def terminator(self) -> Terminator:
        return parse_terminator(self.last.code)

    @cached_property
    def usage(self) -> tuple[int, int]:
        """Bit sets of locals: those it may read before writing them, and those it overwrites."""
        read = written = 0
        for line in reversed([*self.lines, self.last]):
            mentions = _MENTION.findall(line.code)
            if mentions and line.code.startswith(f"_{mentions[0]} = "):
                bit = 1 << int(mentions.pop(0))
                read &= ~bit
                written |= bit
            for local in mentions:
                read |= 1 << int(local)
        return read | (self.last.code == "return"), written


@dataclass(frozen=True, slots=True)
class InlinedCall:
    callee: str
    span: Span | None


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    line: int  # 0 without spans
    value: str  # a place or `const`; empty if rustc has split it


class Body:
    def __init__(self, kind: str, name: str, signature: str, text: str) -> None:
        self.kind = kind  # "fn", "const" or "static"
        self.name = name
        self.printed = text  # from the header to the next item, so with its allocations
        self._printed_signature = signature
        self._blocks: dict[int, BasicBlock] = {}

    @cached_property
    def text(self) -> str:
        return without_regions(self.printed)

    @cached_property
    def numbered_paths(self) -> list[str]:
        """Of a function within an impl: its path with `{impl#0}` for a position. Twins share one body."""
        found = _NUMBERED_AS.match(self.printed, self.printed.find("\n"))
        return found[1].split() if found else []

    @cached_property
    def variables(self) -> list[Variable]:
        """Those of the source, and of all that rustc inlined."""
        found = _VARIABLE.findall(self._sections[0])
        return [Variable(name, int(line or 0), "" if part else value) for name, part, value, line in found]

    @cached_property
    def parameter_count(self) -> int:
        return len(self._parameters)

    @cached_property
    def value(self) -> Operand | None:
        """Of a constant that is printed on one line."""
        _, found, text = self._signature.partition(" = const ")
        return parse_operand("const " + text.rpartition(";")[0]) if found else None

    @property
    def locals(self) -> list[int]:
        return list(self._local_types)

    def local_type(self, local: int) -> Type:
        return parse_type(self.local_type_text(local))

    def local_type_text(self, local: int) -> str:
        if local not in self._local_types:
            raise MirError(f"`{self.name}` does not declare _{local}")
        return self._local_types[local]

    def local_name(self, local: int) -> str:
        return self._local_names.get(local, TEMPORARY)

    def local_file(self, local: int) -> str:
        """Where it is declared, which for an inlined call is in the callee. Empty for a parameter."""
        span = parse_span(self._local_places.get(local, ""))
        return span.file if span else ""

    def parameter_names(self) -> dict[int, tuple[str, Span | None]]:
        found = _NAME.findall(self._sections[0])
        return {int(local): (name, parse_span(location)) for name, local, location in found}

    @cached_property
    def span(self) -> Span | None:
        """Of the return type, or of where it would stand."""
        found = re.search(r"// return place in scope 0 at (.*)", self.printed)
        return parse_span(found[1]) if found else None

    @property
    def block_count(self) -> int:
        return max(self._block_texts) + 1

    def block(self, number: int) -> BasicBlock:
        if number not in self._blocks:
            if number not in self._block_texts:
                raise MirError(f"`{self.name}` has no block bb{number}")
            self._blocks[number] = BasicBlock(self._block_texts[number])
        return self._blocks[number]

    def inlined_calls(self, scope: int) -> list[InlinedCall]:
        """The calls that rustc inlined to reach a scope, innermost first."""
        calls = []
        while scope in self._scopes:
            scope, callee, location = self._scopes[scope]
            if callee:
                calls.append(InlinedCall(callee, parse_span(location)))
        return calls

    @property
    def inlined_callees(self) -> set[str]:
        return {callee for _, callee, _ in self._scopes.values() if callee}

    @cached_property
    def _signature(self) -> str:
        return without_regions(self._printed_signature)

    @cached_property
    def _sections(self) -> list[str]:
        return _BLOCK.split(self.text)

    @cached_property
    def _block_texts(self) -> dict[int, str]:
        return dict(zip(map(int, self._sections[1::3]), self._sections[3::3], strict=True))

    @cached_property
    def _parameters(self) -> list[str]:
        if self.kind != "fn":
            return []
        result = dict(_LOCAL.findall(self._sections[0])).get("0", "")
        listed = self._signature.removesuffix(f") -> {result} {{")
        return _PARAMETER.split(listed)[1:]

    @cached_property
    def _local_types(self) -> dict[int, str]:
        declared = {int(local): text for local, text in _LOCAL.findall(self._sections[0])}
        one_line = {0: self._signature.partition(" = ")[0]}
        return one_line | dict(enumerate(self._parameters, 1)) | declared

    @cached_property
    def _local_names(self) -> dict[int, str]:
        return {int(local): name for name, local in reversed(_LOCAL_NAME.findall(self._sections[0]))}

    @cached_property
    def _local_places(self) -> dict[int, str]:
        return {int(local): place for local, place in _LOCAL_PLACE.findall(self._sections[0])}

    @cached_property
    def _scopes(self) -> dict[int, tuple[int, str, str]]:
        """The parent of each scope, which only indentation shows, and the call that it stands for."""
        scopes: dict[int, tuple[int, str, str]] = {}
        around = [0]
        for indent, number, callee, location in _SCOPE.findall(self._sections[0]):
            del around[max(1, len(indent) // 4) :]
            if int(number) not in scopes and int(number) != 0:
                scopes[int(number)] = (around[-1], callee, location)
                around.append(int(number))
        return scopes


@lru_cache(maxsize=4096)
def parse_span(text: str) -> Span | None:
    found = _SPAN.match(text)
    return Span(found[1], int(found[2]), int(found[3]), int(found[4]), int(found[5])) if found else None


def _without_debug_notes(text: str) -> str:
    text = text.lstrip()
    while text.startswith("//"):
        text = text.partition("\n")[2].lstrip()
    return text


def _targets(text: str) -> dict[str, int]:
    """Unwinding is left out: a panic stops its thread."""
    return {label: int(block) for label, block in _TARGET.findall(text)}
