"""Finds the calls that give their parameters to the closures and private functions around a launch."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

from tree_sitter import Node

from cuq_lsp.rust.host.bindings import Scopes, ancestors
from cuq_lsp.rust.index import SourceIndex
from cuq_lsp.rust.syntax import Syntax, operands

_MOST_CHAINS = 16
_CALLABLE = ("closure_expression", "function_item")


class Call(NamedTuple):
    node: Node
    syntax: Syntax

    @property
    def arguments(self) -> list[Node]:
        return operands(self.node.child_by_field_name("arguments"))


# One way to reach a launch: for each function or closure on the way, its call. The outermost comes last.
CallChain = Mapping[Node, Call]


class _Recursive(Exception):
    pass


class Callers:
    def __init__(self, index: SourceIndex, scopes: Scopes) -> None:
        self._index, self._scopes = index, scopes
        self._calls_of = cache(self._find_calls)

    def chains_to(self, node: Node, syntax: Syntax) -> list[CallChain]:
        """All of them. What may also be called from elsewhere is in none, so its parameters stay unknown."""
        try:
            chains = list(islice(self._extended({}, node, syntax), _MOST_CHAINS + 1))
        except _Recursive:
            return [{}]
        return chains if len(chains) <= _MOST_CHAINS else [{}]

    def _extended(self, chain: CallChain, node: Node, syntax: Syntax) -> Iterator[CallChain]:
        owner = next((each for each in ancestors(node, syntax) if each.type in _CALLABLE), None)
        steps = self._calls_of(owner, syntax) if owner and parameters_of(owner) else []
        if not steps:
            is_closure = owner is not None and owner.type == "closure_expression"
            yield from self._extended(chain, owner, syntax) if owner and is_closure else [chain]
        for step in steps:
            if step.keys() & chain.keys():
                raise _Recursive
            yield from self._extended({**chain, **step}, *list(step.values())[-1])

    def _find_calls(self, callee: Node, syntax: Syntax) -> list[CallChain]:
        holder = callee.parent
        assert holder is not None
        if callee.type == "function_item":
            files = map(self._index.syntax, self._index.files if _is_private(callee, syntax) else ())
            places = [(each.root, each) for each in files]
            return [{callee: call} for call in _direct_calls(callee, _name(callee, "name"), syntax, places)]
        if holder.type == "let_declaration" and holder.parent is not None:
            calls = _direct_calls(callee, _name(holder, "pattern"), syntax, [(holder.parent, syntax)])
            return [{callee: call} for call in calls]
        return self._calls_in_receiver(callee, holder, syntax) if holder.type == "arguments" else []

    def _calls_in_receiver(self, closure: Node, arguments: Node, syntax: Syntax) -> list[CallChain]:
        """The closure goes to a function of the same file, which calls it."""
        outer, passed = arguments.parent, operands(arguments)
        name = outer and _name(outer, "function")
        found = name and self._scopes.binding_of(name, syntax)
        if not (outer and found and found.node.type == "function_item"):
            return []
        receiver, parameters = found.node, parameters_of(found.node)
        if len(parameters) != len(passed):
            return []
        parameter = _name(parameters[passed.index(closure)], "pattern")
        calls = _direct_calls(closure, parameter, syntax, [(receiver, syntax)])
        return [{closure: call, receiver: Call(outer, syntax)} for call in calls]


def parameters_of(callee: Node) -> list[Node]:
    """A closure's `_` is a bare token."""
    listed = callee.child_by_field_name("parameters")
    blanks = [each for each in listed.children if each.type == "_"] if listed else []
    return sorted([*operands(listed), *blanks], key=lambda each: each.start_byte)


def mentions(name: str, scope: Node, syntax: Syntax) -> list[Node]:
    """The tokens that are this name."""
    matches = re.compile(rb"\b%b\b" % re.escape(name).encode()).finditer(syntax.source, *scope.byte_range)
    tokens = (syntax.root.descendant_for_byte_range(*match.span()) for match in matches)
    return [token for token in tokens if token and token.type.endswith("identifier")]


def _name(node: Node, field: str) -> Node | None:
    found = node.child_by_field_name(field)
    return found if found and found.type == "identifier" else None


def _is_private(function: Node, syntax: Syntax) -> bool:
    """A method may be called through a trait, and a `pub fn` from another crate."""
    container = function.parent and function.parent.parent
    is_method = container is not None and container.type in ("impl_item", "trait_item")
    return not is_method and syntax.text(function.children[0]) != "pub"


def _direct_calls(
    callee: Node, declared: Node | None, home: Syntax, places: list[tuple[Node, Syntax]]
) -> list[Call]:
    """None at all if the name is used in any other way there, or declared again."""
    calls = []
    for scope, syntax in places if declared else ():
        for mention in mentions(home.text(declared), scope, syntax):
            if mention.type != "identifier" or mention == declared:
                continue
            while mention.parent and mention.parent.type in ("scoped_identifier", "generic_function"):
                mention = mention.parent
            if mention.parent is None or mention.parent.type != "call_expression":
                return []
            calls.append(Call(mention.parent, syntax))
    return calls if all(len(call.arguments) == len(parameters_of(callee)) for call in calls) else []
