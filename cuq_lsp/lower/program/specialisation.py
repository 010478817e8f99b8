"""Chooses among impls in `core` that differ only in their bounds, as its specialisation does.

Most of them agree in meaning, so the general one serves. `Zip` is the exception: it keeps an index
only if both its halves allow random access, and the choice has to match what rustc has inlined.
"""

from cuq_lsp.lower.program.builtin_types import SCALARS, is_unresolved
from cuq_lsp.mir.types import Path, Type

_OVER_SLICES = ("Iter", "IterMut", "Windows", "ArrayWindows")
_PASSES_ON = ("Cloned", "Copied", "Enumerate", "Fuse", "Map", "Skip")
_SEQUENTIAL, _WITHOUT_COERCION, _RANDOM = range(3)  # in the order of their impls


def preferred(path: Path, candidates: int) -> int | None:
    """The position of the impl to use among those that fit, in the order of the source."""
    trait = path.trait.name if path.trait else ""
    if trait == "SpecTrustedRandomAccess":
        return candidates - 1
    if trait == "ZipImpl" and path.owner:
        access = _access(path.owner)
        return None if access is None else min(access, candidates - 1)
    return 0 if trait.startswith("Spec") or trait.endswith("Impl") else None


def _access(iterator: Type) -> int | None:
    if not isinstance(iterator, Path) or not iterator.in_core:
        return None if is_unresolved(iterator) else _SEQUENTIAL
    module, name = iterator.segments[1].name, iterator.name
    if module == "slice":
        return _RANDOM if name in _OVER_SLICES or "Chunks" in name else _SEQUENTIAL
    if name in ("Range", "RangeIter"):
        kind = SCALARS.get(str(iterator.arguments[0]))
        return _RANDOM if kind and kind.bits <= 64 and str(iterator.arguments[0]) != "char" else _SEQUENTIAL
    if module == "array" and name == "IntoIter":
        return _WITHOUT_COERCION if str(iterator.arguments[0]) in SCALARS else None
    if name == "Zip" or name in _PASSES_ON:
        parts = [_access(each) for each in iterator.arguments[: 1 + (name == "Zip")]]
        return None if None in parts else min(each for each in parts if each is not None)
    return None if module == "str" else _SEQUENTIAL
