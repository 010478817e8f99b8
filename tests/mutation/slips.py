"""Small slips in a kernel's source: a wait dropped, an index swapped, a stride or a comparison changed."""

import re
from typing import NamedTuple

_BARRIER = r'_syncthreads\(\)|asm!\("bar(?:rier)?\.(?:warp\.)?sync[^)]*\)|(?<!fn )\bsync_?warp\(\)'
_WAIT = r"(?<=  )\w*(?:wait|commit|arrive|cluster_sync|named)\w*(?:::<\w+>)?\([^;{}]*\)(?=;)"
_FACTOR = r"(?:\w+(?:\(\))?)(?![\w.(\[])"
_REWRITES = {
    "barrier": {_BARRIER: ["()"], _WAIT: ["()"]},
    "index": {
        r"_thread_idx_(\w)": [r"_block_idx_\1"],
        r"_block_idx_(\w)": [r"_thread_idx_\1"],
        r"_block_dim_(\w)": [r"_grid_dim_\1"],
        r"_grid_dim_(\w)": [r"_block_dim_\1"],
        r"(?<=_idx_|_dim_)[yz]\b": ["x"],
    },
    "stride": {rf"(?:(?<= \* )|(?<=step_by\()|(?<= \+= )){_FACTOR}": [r"(\g<0> - 1)", r"(\g<0> / 2)"]},
    "comparison": {
        " < ": [" <= "],
        " > ": [" >= "],
        " <= ": [" < "],
        " >= ": [" > "],
        " == ": [" <= ", " != "],
    },
}
KINDS = tuple(_REWRITES)
_INDEX = re.compile(r"(?<=\.add\()(?:[^()]|\([^()]*\))*(?=\))")
_NAME = re.compile(r"(?<![.\w*])(?!as\b|usize\b|u32\b)[a-z]\w*\b(?![.(])")
_NOT_CODE = ("//", "#", "use ", "asm!(concat", "const ")


class Mutant(NamedTuple):
    kind: str
    line: int
    change: str
    text: str


def mutants(text):
    """Some do not compile."""
    lines = text.split("\n")
    code = {at: line for at, line in enumerate(lines) if not line.lstrip().startswith(_NOT_CODE)}
    for at, line in code.items():
        for kind, start, end, new in (*_rewrites(line), *_other_names(line, code, at)):
            changed = line[:start] + new + line[end:]
            mutated = "\n".join([*lines[:at], changed, *lines[at + 1 :]])
            yield Mutant(kind, at + 1, f"column {start + 1}: `{line[start:end]}` to `{new}`", mutated)


def _rewrites(line):
    for kind, rewrites in _REWRITES.items():
        for pattern, replacements in rewrites.items():
            for match in re.finditer(pattern, line):
                yield from ((kind, *match.span(), match.expand(new)) for new in replacements)


def _other_names(line, code, at):
    """Each name in an index gives way to the latest other one that an index has used."""
    earlier = [name for number in code if number <= at for name in _names_in_indices(code[number])]
    for name in _names_in_indices(line):
        if other := next((each[0] for each in reversed(earlier) if each[0] != name[0]), None):
            yield "index", *name.span(), other


def _names_in_indices(line):
    return [name for index in _INDEX.finditer(line) for name in _NAME.finditer(line, *index.span())]
