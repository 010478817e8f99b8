"""Finds the function behind a function pointer or a `dyn` call.

The IR defines every function whose address the crate takes, so if one alone fits, it is the one.
"""

from collections.abc import Sequence

from cuq_lsp.ir.module import Function, Module
from cuq_lsp.lower.errors import Unmodelled
from cuq_lsp.lower.program.debug_types import DebugTypes
from cuq_lsp.lower.program.pairing import DROP_GLUE, is_drop_glue
from cuq_lsp.lower.program.resolver import fits
from cuq_lsp.lower.program.types import Types
from cuq_lsp.mir.types import LOCAL, UNKNOWN, BoundType, ClosureType, Path, PointerType, Type


def closure_body(module: Module, types: Types, closure: ClosureType) -> Function:
    resolved = types.resolver.resolve(closure)
    named = (each for each in module.functions_named(closure.path.name) if not each.item.shim)
    return _only([each for each in named if fits(resolved, _receiver(types.debug, each))], "a closure")


def method_of(module: Module, types: Types, method: Path, subject: Type) -> Function:
    """`method` is `<dyn Trait as Trait>::name`, and `subject` the type behind the `dyn`."""
    resolved = types.resolver.resolve(subject)
    named = _named_like(module, types, method)
    found = [each for each in named if fits(resolved, _receiver(types.debug, each))]
    return _only(found, f"`{method.name}` through `{method.owner}`")


def drop_glue(module: Module, types: Types, subject: Type) -> Function | None:
    """None if the type behind a `dyn` has none."""
    resolved = types.resolver.resolve(subject)
    glue = (each for name in DROP_GLUE for each in module.functions_named(name) if is_drop_glue(each.item))
    found = [each for each in glue if fits(resolved, types.debug.first_argument(each))]
    # A namesake's glue may fit a type that has none of its own.
    exact = [each for each in found if types.debug.first_argument(each) == resolved]
    return _only(exact, f"the destructor of `{subject}`") if found else None


def function_of(module: Module, types: Types, path: Path, signature: Sequence[Type]) -> Function:
    owner = path.owner or (path.parent if path.parent.segments else None)
    given = [types.resolver.resolve(each) for each in path.arguments]

    def is_it(function: Function) -> bool:
        if function.subprogram is None:
            return False
        described = [value for _, value in types.debug.arguments(function.subprogram)]
        is_owned = not (function.item.owner and isinstance(owner, Path)) or _is_called(
            owner, function.item.owner
        )
        return (
            is_owned
            and all(map(fits, given[::-1], described[::-1]))
            and all(map(fits, signature, types.debug.signature(function.subprogram)))
        )

    return _only(
        [each for each in _named_like(module, types, path) if is_it(each)], f"`{path.name}` through a pointer"
    )


def _named_like(module: Module, types: Types, path: Path) -> list[Function]:
    """A local function or trait is printed where it is declared; another crate's may be a re-export."""
    declared = path.trait or path
    is_exact = declared.owner is None and declared.segments[0].name == LOCAL

    def is_declared_there(function: Function) -> bool:
        item = function.item.trait if path.trait else function.item
        if item is None or bool(function.item.trait) != bool(path.trait):
            return False
        spelled = "::".join((types.debug.crate_name(item.crate), *item.path))
        if is_exact and "{impl#" not in spelled:
            return spelled == declared.plain
        return item.name == declared.name and spelled.startswith(f"{LOCAL}::") == is_exact

    return [
        each for each in module.functions_named(path.name) if not each.item.shim and is_declared_there(each)
    ]


def _is_called(owner: Path, name: str) -> bool:
    is_impl = any(isinstance(each, BoundType) and not each.dynamic for each in owner.arguments)
    return is_impl or owner.name.partition("#")[0] == name.partition("#")[0]


def _receiver(debug: DebugTypes, method: Function) -> Type:
    first = debug.signature(method.subprogram)[1:2] if method.subprogram else []
    return first[0].target if first and isinstance(first[0], PointerType) else next(iter(first), UNKNOWN)


def _only(functions: Sequence[Function], what: str) -> Function:
    if len(functions) != 1:
        raise Unmodelled(f"the call of {what}")
    return functions[0]
