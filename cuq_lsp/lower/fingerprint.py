"""A hash of all the code that a kernel can reach, without positions, taken from the text alone."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial

from cachetools import LRUCache

from cuq_lsp.base.graphs import reachable
from cuq_lsp.ir.debug import Node
from cuq_lsp.ir.module import Module
from cuq_lsp.mir.body import Body
from cuq_lsp.mir.crate import Crate, allocations
from cuq_lsp.rust import Compiled, KernelSource

# A comment counts only for its scope, which says through which inlined calls a statement is reached.
_COMMENT = re.compile(
    r"; +// (?:in |return place in |bb\S+ )(scope \d+) at .*(?:\n +//.*)*|\) \{ +// at .*|// numbered .*"
)
_POSITION = re.compile(r":\d+:\d+: \d+:\d+|DefId\(\d+:\d+")
_ALLOCATION = re.compile(r"alloc(?<!\walloc)\d+\b")  # a pattern that starts with a literal is found faster
_PUNCTUATION = bytes(code for code in range(128) if not (chr(code).isalnum() or chr(code) == "_"))
_SEPARATORS = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
# What is numbered across the module. A global's own text stands in for its name.
_IR_NUMBER = re.compile(r"!\d+|#\d+|@(?:alloc_|anon\.|vtable\.)[\w.]+")
_LOCATION = re.compile(r"<\{ ptr, \[16 x i8\] \}> <\{ ptr @alloc_")  # of a panic: its file, line and column

_Summary = tuple[bytes, list[str]]  # a hash of some code, and the names in it
_recent = LRUCache[bytes, _Summary](1 << 14)


class Fingerprints:
    """The IR covers every choice that rustc made. The MIR adds what the IR folds away, and the origins."""

    def __init__(self, compiled: Compiled, crate: Crate) -> None:
        self._compiled = compiled
        self._crate = crate
        self._names = crate.names()
        self._names_digest = hashlib.sha256(repr(sorted(self._names)).encode()).hexdigest()
        self._summaries: dict[Body, _Summary] = {}
        self._symbols: dict[str, _Summary] = {}

    def of(self, source: KernelSource) -> str:
        digest = self._shared.copy()
        digest.update(repr((source.mir_path, source.symbol)).encode())
        digest.update(self._reach(self._crate.named(source.mir_path)))
        digest.update(self._compiled_code(source))
        return digest.hexdigest()

    @cached_property
    def _shared(self) -> "hashlib._Hash":
        """Rust-CUDA's address spaces show in neither the MIR nor the IR."""
        compiled = self._compiled
        marked = (path for path, text in compiled.sources.items() if "address_space" in text)
        statics = (each for path in marked for each in compiled.index.outline(path).values)
        spaces = [
            (each.name, each.scope, [(a.name, a.arguments) for a in each.attributes]) for each in statics
        ]
        return hashlib.sha256(
            repr((compiled.backend, compiled.dependencies_digest, compiled.ir.assembly, spaces)).encode()
        )

    def _compiled_code(self, source: KernelSource) -> bytes:
        module = self._compiled.ir
        kernel = module.functions.get(source.symbol)
        if kernel is None or kernel.subprogram is None:
            return repr(self._compiled.sources).encode()
        roots = filter(None, [kernel, module.panic_handler])
        reached = reachable((each.symbol for each in roots), lambda symbol: self._symbol(symbol)[1])
        names = " ".join(_described(kernel.subprogram.required("type"), set()))
        return names.encode() + b"".join(self._symbol(symbol)[0] for symbol in reached)

    def _symbol(self, symbol: str) -> _Summary:
        if symbol not in self._symbols:
            module = self._compiled.ir
            text = module.globals.get(symbol, symbol)
            if function := module.functions.get(symbol):
                self._symbols[symbol] = _remembered(function.text, partial(_of_symbol, module, symbol))
            elif _LOCATION.search(text) and _names_a_file(module, symbol):
                self._symbols[symbol] = hashlib.sha256().digest(), []
            else:
                self._symbols[symbol] = _of_symbol(module, symbol, text)
        return self._symbols[symbol]

    def _reach(self, roots: list[Body]) -> bytes:
        def named_in(item: Body) -> Iterator[Body]:
            return (each for name in self._summary(item)[1] for each in self._crate.under(name))

        return b"".join(self._summary(item)[0] for item in reachable(roots, named_in))

    def _summary(self, item: Body) -> _Summary:
        if item not in self._summaries:
            text = self._names_digest + item.printed
            self._summaries[item] = _remembered(text, lambda _: _of_item(item, self._names))
        return self._summaries[item]


def _remembered(text: str, summarise: Callable[[str], _Summary]) -> _Summary:
    """A save leaves most of a crate's text as it was."""
    key = hashlib.sha256(text.encode()).digest()
    if key not in _recent:
        _recent[key] = summarise(text)
    return _recent[key]


def _of_symbol(module: Module, symbol: str, text: str) -> _Summary:
    return hashlib.sha256(_IR_NUMBER.sub("", text).encode()).digest(), module.mentions(symbol)


def _of_item(item: Body, names: set[str]) -> _Summary:
    code, _, data = item.text.partition("\n}\n\nalloc")
    code = " ".join(filter(None, _COMMENT.split(code)))
    if data:  # allocations are numbered across the crate, so their contents stand in for them
        found = allocations(item)
        order = list(dict.fromkeys(_ALLOCATION.findall(code)))
        code = _ALLOCATION.sub(lambda name: repr((order.index(name[0]), found.get(name[0]))), code)
    if "<impl at " in code or "DefId(" in code:
        code = _by_first_use(code)
    encoded = code.encode()
    words = encoded.translate(_SEPARATORS).decode().split()
    return hashlib.sha256(encoded).digest(), sorted(names.intersection(words))


def _by_first_use(code: str) -> str:
    """Impls are told apart by their positions alone, so these are numbered rather than dropped."""
    numbers: dict[str, int] = {}
    return _POSITION.sub(lambda found: f"#{numbers.setdefault(found[0], len(numbers))}", code)


def _names_a_file(module: Module, symbol: str) -> bool:
    return any(".rs" in module.globals.get(each, "") for each in module.mentions(symbol))


def _described(node: Node, seen: set[Node]) -> Iterator[str]:
    """The names and places of the parts of a type, by which arguments and comments are read."""
    if node not in seen:
        seen.add(node)
        yield f"{node.name}@{node.number('offset')}={node.text('value')}"
        for inner in filter(
            None, (node.child("baseType"), *node.children("elements"), *node.children("types"))
        ):
            yield from _described(inner, seen)
