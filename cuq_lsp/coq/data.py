"""Plain data for Coq, and the one printer that turns it into text.

Kernels, certificates, witnesses and launches all reach Coq as `Data`: numbers, lists and the constructors
listed here. The printer copies no string from its input, so data can only ever be a closed term.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, cast


class Node(NamedTuple):
    constructor: str
    operands: tuple["Data", ...]


_List = tuple["Data", ...]
Data = int | Node | _List
_Shape = tuple[str | int, ...]  # a part's text, with the position of each part within it


class _Part(NamedTuple):
    """Not printed yet. Wrapped, so that a string within data is never taken for the printer's own."""

    data: Data


class Inadmissible(Exception):
    """Evidence that is refused without asking Coq."""


# By the prefix that they are printed with. Those of `coq/Kernel` and `coq/Ptx` have none.
_CONSTRUCTORS = {
    "": """Kernel Initially Extent Skip Seq Assign Havoc Assume Load Store Update Fence Meet If Loop Block
        Exit Return Fail Arrangement IsDistinct IsSorted Access Global Shared Local
        Weak Strong Relaxed Acquire Release AcqRel Sc Cta Gpu Sys
        CSync CShuffle CBallot CMatch CSum CMin CMax CAnd COr CXor CAligned
        Const Var Param Special Binary Count Wrap Select Float Ones Length
        ThreadIdx BlockIdx BlockDim GridDim AxisX AxisY AxisZ
        OAdd OSub OMul ODiv OMod OQuot ORem OMin OMax OAnd OOr OXor OShl OShr OEq ONe OLt OLe OBoth OEither
        FAdd FSub FMul FDiv FMin FMax FEq FLt FLe FSqrt FFromInt FToInt FResize
        Operate Open Close Signal Await ClusterArrive ClusterWait Commit Drain ProxyFence OpenFence
        AwaitPrevious Named InMemory Copies BulkLoads BulkStores Matrix Tensor
        Thread Memory Fencing Other Read Write Atom Red Footprint InGlobal WholeBlock Lanes true false""",
    "Asynchrony.": "Asynchrony",
    "Async.Counts.": "Counting",
    "Async.Stamps.": "Stamping",
    "Async.Routes.": "GateFamily Part Refuted Divided Hop Earlier Meeting Cluster Across",
    "Async.Certificate.": "AsyncCertificate",
    "Finite.": "Candidates",
    "Example.": "Example",
    "Bounds.": "Layout Allocation",
    "Check.": "Witness",
    "Replay.": "Turns",
    "Hang.": "Hang",
    "Ending.": "Termination",
    "Polls.": "Polling",
    "Evidence.": """Make Done At Solved ForLeft ForRight Subterm Number Apply Counted End With NoMore Use
        Meaning Wrapping Congruent Scale Vanish PowerOrder Commute MaskStep LowMask OneBit BitRange
        XorCancel XorMask CountBound OneHot LowestBit CountHalf CountPower BitRank Between
        Zero Plus Absurd Derive Cases Splinter""",
    "Refutation.": "Arithmetic Keeping Unmerged Showing Splitting Regrouping Tabulating Evident",
    "Tables.": "Tabulated",
    "Generator.": "LoopHint",
    "Obligations.": "Certificate Always Split View UniformLoad NeverWritten Announced Broadcast Family",
    "Goals.": "Certificate Pairing",
    "Sound.": "Protocol DeferredPair WaitArgument",
    "Script.": "Claim Close Apply Cite Descend",
    "Rules.": """Marked Writing InWarp Cases Launching Running Describe Alike Ordered Latest Source Since
        Relay Successor NotStale Tally NoWrap Onward HandOver Partner Serial Unchanged Neighbour Received
        AtRest Final Standing Recent Closing Lasting Undisturbed Alone Counted""",
    "Logic.": """Num Of Is Within Op Not BlockNumber Rank Index Time Horizon Mark Space BufferNumber Offset
        Width Reach Value Written Ghost Symbol Reads Writes Reduces Fences Acquires Releases Serialises
        Fresh Feeds Observes Precedes Current Rests Departs Collective Mask Lane Result""",
}
# Coq can tell the type of these by themselves, so a term that starts with one can be given a name.
CONSTRUCTORS = frozenset(prefix + name for prefix, names in _CONSTRUCTORS.items() for name in names.split())
_SPELLINGS = {name: name for name in (*CONSTRUCTORS, "Some", "None", "pair", "List.fold_right")}

# Coq recurses once for each element of a literal list, so a longer one is written in pieces.
LONGEST_LITERAL = 1000
# A definition takes Coq about as long to read as this many characters of a term.
_WORTH_A_NAME = 40
_LONG_GAP = "0" * 65  # between the bits of a number, which is then written in two parts


def node(constructor: str, *operands: Data) -> Node:
    return Node(constructor, operands)


def chain(links: Iterable[Node], end: Node) -> Node:
    """Each link takes the next as its last operand. Kept flat, so that a long one needs no recursion."""
    parts = (*links, end)
    return node("chain", *parts) if len(parts) > 1 else end


def positive(value: int) -> Node:
    return node("positive", value)


def nat(value: int) -> Node:
    return node("nat", value)


def boolean(value: bool) -> Node:
    return node("true" if value else "false")


def option(value: Data | None) -> Node:
    return node("None") if value is None else node("Some", value)


def pair(first: Data, second: Data) -> Node:
    return node("pair", first, second)


def camel_case(name: str) -> str:
    return name.title().replace("_", "")


def text(data: Data) -> str:
    """To be read in `Z_scope`, with list notations."""
    return _text(data, lambda whole: whole)


def definition(name: str, type_name: str, data: Data) -> str:
    """Defines `name`, after a definition for each part that is repeated enough to be worth one."""
    lines: list[str] = []

    def named(whole: str) -> str:
        lines.append(f"Definition {name}_{len(lines)} := {whole}.\n")
        return f"{name}_{len(lines) - 1}"

    last = f"Definition {name} : {type_name} := {_text(data, named)}.\n"
    return "".join((*lines, last))


def _text(data: Data, named: Callable[[str], str]) -> str:
    shapes = _shapes(data)
    uses = Counter(piece for shape in shapes for piece in shape if isinstance(piece, int))
    texts: dict[int, str] = {}

    def take(part: int) -> str:
        return texts[part] if uses[part] > 1 else texts.pop(part)

    for part, shape in enumerate(shapes):
        whole = "".join([piece if isinstance(piece, str) else take(piece) for piece in shape])
        is_worth_a_name = (uses[part] - 1) * len(whole) > _WORTH_A_NAME
        texts[part] = (
            named(whole) if is_worth_a_name and shape[0] == "(" and shape[1] in CONSTRUCTORS else whole
        )
    return texts[len(shapes) - 1]


def _shapes(data: Data) -> list[_Shape]:
    """Of each different part, after those within it. Needs no recursion, as kernels may be nested deeply."""
    positions: dict[_Shape, int] = {}
    done: dict[int, tuple[Data, int]] = {}  # by identity, as hashing a part walks it
    pending: list[tuple[Data, list[str | _Part] | None]] = [(data, None)]
    while pending:
        part, pieces = pending.pop()
        if pieces is not None:
            shape = tuple([each if isinstance(each, str) else done[id(each.data)][1] for each in pieces])
            done[id(part)] = part, positions.setdefault(shape, len(positions))
        elif id(part) not in done:
            pieces = list(_layout(part))
            pending.append((part, pieces))
            pending += [(each.data, None) for each in reversed(pieces) if not isinstance(each, str)]
    return list(positions)


def _layout(data: Data) -> Iterator[str | _Part]:
    match data:
        case int():
            yield _number(data)
        case Node("positive", (int(value),)):
            yield f"{_number(value)}%positive"
        case Node("nat", (int(value),)):
            yield f"{_number(value)}%nat"
        case Node("chain", (*links, end)):
            for link in links:
                yield from ("(", *_application(link), "\n")
            yield from (_Part(end), ")" * len(links))
        case Node(_, ()):
            yield from _application(data)
        case Node():
            yield from ("(", *_application(data), ")")
        case tuple() if len(data) > LONGEST_LITERAL:
            starts = range(0, len(data), LONGEST_LITERAL)
            pieces = tuple(cast(_List, data)[at : at + LONGEST_LITERAL] for at in starts)
            yield from ("(List.concat ", _Part(pieces), ")")
        case tuple():
            yield "["
            for at, element in enumerate(cast(_List, data)):
                yield from ("; " if at else "", _Part(element))
            yield "]"
        case _:
            raise Inadmissible(f"{data!r} is not a number, a list or a constructor")


def _application(data: Data) -> Iterator[str | _Part]:
    if not isinstance(data, Node) or data.constructor not in _SPELLINGS:
        raise Inadmissible(f"{data!r} does not start with a constructor")
    yield _SPELLINGS[data.constructor]
    for operand in data.operands:
        yield from (" ", _number(operand) if isinstance(operand, int) else _Part(operand))


def _number(value: int) -> str:
    """Coq reads a number bit by bit, and faster in hexadecimal."""
    high, gap, low = int.__format__(value, "b").rpartition(_LONG_GAP)
    if value > 0 and gap and "1" in low:
        shift = len(high) - len(high.rstrip("0")) + len(gap) + len(low)
        return f"({_number(value >> shift)} * 2 ^ {shift} + {_number(int(low, 2))})"
    digits = int.__format__(value, "d" if value.bit_length() <= 32 else "#x")
    return digits if value >= 0 else f"({digits})"
