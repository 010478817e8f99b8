"""Reads a whole PTX file. It shares nothing with Cuq's reader of inline PTX, which it serves to test."""

import re
from collections import ChainMap
from dataclasses import dataclass, field
from math import prod

# All state spaces lie apart in one range of addresses, so `cvta` changes nothing.
VARIABLE_SPAN = 1 << 20
_FUNCTIONS = 1 << 31

_NAME = r"[A-Za-z_$%][\w$]*"
_FUNCTION = re.compile(rf"\.(?:entry|func)\s*(?:\(([^)]*)\))?\s*({_NAME})\s*(?:\(([^)]*)\))?[^;{{]*([;{{])")
_VARIABLE = re.compile(
    r"^(?:\.(?:visible|extern|weak) )*(\.(?:global|shared|const) [^;=]*)(?:= ([^;]*))?;", re.M
)
_DECLARATION = re.compile(rf"\.(\w+)\b.*?\.[busf](\d+)\b.*?(?<![.\w])({_NAME})\s*((?:\[\d*\])*)\s*$", re.S)
_TOKEN = re.compile(rf"\s*(?:([{{}}])|({_NAME})\s*:(?!:)|([^;]*);)")
_INSTRUCTION = re.compile(r"(?:@(\S+)\s+)?([\w.:]+)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")


@dataclass
class Variable:
    space: str
    name: str
    size: int
    contents: bytes = b""


@dataclass(frozen=True)
class Address:
    base: str | int
    displacement: int


@dataclass(frozen=True)
class Instruction:
    guard: str | None
    opcode: str
    qualifiers: tuple[str, ...]
    # Each is a name, a number, an `Address` or a tuple of those.
    operands: tuple


@dataclass
class Function:
    results: list[Variable]
    parameters: list[Variable]
    private: list[Variable] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)


class Module:
    def __init__(self, text):
        text = re.sub(r"//[^\n]*", "", text)
        self.variables = []  # outside every thread; see `variable_at`
        self.functions = {}  # by address, those that have a body
        headers = list(_FUNCTION.finditer(text))
        self.addresses = {header[2]: _FUNCTIONS + at for at, header in enumerate(headers)}
        declared = [(self._place(match[1], self.addresses), match) for match in _VARIABLE.finditer(text)]
        for variable, match in declared:
            if match[2]:
                variable.contents = self._initialiser(match[2], int(_DECLARATION.match(match[1])[2]) // 8)
        for header in headers:
            if header[4] == "{":
                self.functions[self.addresses[header[2]]] = self._function(header, text)

    def variable_at(self, address):
        """Its number and the offset into it. Each lies in the middle of a span of its own."""
        number, offset = divmod(address, VARIABLE_SPAN)
        return number - 1, offset - VARIABLE_SPAN // 2

    def _place(self, declaration, scope):
        variable = _variable(declaration)
        self.variables.append(variable)
        scope[variable.name] = len(self.variables) * VARIABLE_SPAN + VARIABLE_SPAN // 2
        return variable

    def _initialiser(self, text, width):
        def value(element):
            # As in `0xFF00(generic(table)+4)`, one byte of an address.
            if masked := re.fullmatch(r"(0xFF0*)\((.*)\)", element):
                return value(masked[2]) >> int(masked[1], 16).bit_length() - 8
            terms = re.sub(r"generic\(|\)", "", element).split("+")
            return sum(self.addresses.get(term) or _operand(term) for term in terms)

        values = (value(element) % (1 << 8 * width) for element in re.findall(r"[^{},\s]+", text))
        return b"".join(each.to_bytes(width, "little") for each in values)

    def _function(self, header, text):
        results, parameters = (
            [*map(_variable, part.split(","))] if (part or "").strip() else [] for part in header.group(1, 3)
        )
        function, scope, position = Function(results, parameters), ChainMap({}, self.addresses), header.end()
        statements = []
        while len(scope.maps) > 1:
            token = _TOKEN.match(text, position)
            (brace, label, statement), position = token.groups(), token.end()
            if brace:
                scope = scope.new_child() if brace == "{" else scope.parents
            elif label:
                scope[label] = f"{label}_{position}"
                function.labels[scope[label]] = len(statements)
            elif statement.startswith(".shared"):
                if _variable(statement).name not in scope.maps[0]:
                    self._place(statement, scope)
            elif statement.startswith((".local", ".param")):
                variable = _variable(statement)
                scope[variable.name] = variable.name = f"{variable.name}_{position}"
                function.private.append(variable)
            elif statement.startswith(".reg"):
                scope.update(
                    {
                        name: f"{name}_{position}"
                        for name in re.findall(rf"(?<=[\s,]){_NAME}(?=\s*(?:,|$))", statement)
                    }
                )
            elif statement.startswith(".branchtargets"):
                statements.append((statement[1:], scope))
            elif statement and not statement.startswith("."):
                statements.append((statement, scope))
        function.instructions = [_instruction(*each) for each in statements]
        return function


def _variable(declaration):
    space, bits, name, dimensions = _DECLARATION.match(declaration.strip()).groups()
    return Variable(space, name, int(bits) // 8 * prod(map(int, re.findall(r"\d+", dimensions))))


def _instruction(text, scope):
    def resolved(part):
        return re.sub(rf"(?<![\w.]){_NAME}", lambda name: str(scope.get(name[0], name[0])), part)

    guard, mnemonic, operands = _INSTRUCTION.match(text).groups()
    opcode, *qualifiers = mnemonic.split(".")
    return Instruction(guard and resolved(guard), opcode, tuple(qualifiers), _operands(resolved(operands)))


def _operands(text):
    return tuple(_operand(part.strip()) for part in _OPERAND.findall(text))


def _operand(text):
    if text[0] in "{(":
        return _operands(text[1:-1])
    if text[0] == "[":
        base, _, displacement = text[1:-1].partition("+")
        return Address(_operand(base.strip()), int(displacement or "0", 0))
    if re.fullmatch(r"0[fd][0-9A-F]+", text, re.I):
        return int(text[2:], 16)
    return int(text.removesuffix("U"), 0) if re.fullmatch(r"-?(0x[0-9a-fA-F]+|\d+)U?", text) else text
