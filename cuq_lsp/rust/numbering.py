"""Adds to printed MIR the number of each impl.

MIR names an impl by its position, which all that one macro writes share. Symbols name it by its number,
and so do the files of `-Zdump-mir`, which hold the same text as the printed functions.
"""

from collections import defaultdict
from pathlib import Path

_FUNCTION = "\nfn "
_END = "\n}\n"


def number_impls(mir: str, dumps: Path) -> str:
    """A comment below a function's header lists its paths: `shapes-{impl#0}-area`."""
    paths = defaultdict(list)
    for dump in dumps.iterdir() if dumps.is_dir() else ():
        code = dump.read_bytes().decode("utf-8", "replace").partition(_FUNCTION)[2].partition(_END)[0]
        paths[code].append(dump.name.split(".")[1])
    if not paths:
        return mir
    first, *functions = mir.split(_FUNCTION)
    for position, function in enumerate(functions):
        if found := paths.get(function.partition(_END)[0]):
            functions[position] = function.replace("\n", f"\n    // numbered {' '.join(sorted(found))}\n", 1)
    return _FUNCTION.join([first, *functions])
