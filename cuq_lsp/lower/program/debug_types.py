"""Reads types and their layouts from debug information."""

import re

from cuq_lsp.ir.debug import Node
from cuq_lsp.ir.module import Function, Module
from cuq_lsp.kernel.evaluate import wrap
from cuq_lsp.lower.program.layout import Layout, Member, Tag
from cuq_lsp.mir.types import (
    LOCAL,
    NEVER,
    UNIT,
    UNKNOWN,
    Amount,
    ArrayType,
    BoundType,
    ClosureType,
    FunctionType,
    Path,
    PointerType,
    Segment,
    SliceType,
    TupleType,
    Type,
    named,
)

_POINTER = re.compile(r"(&|&mut |\*const |\*mut )(?!mut )(.*)")
_CONSTANT = re.compile(r"-?\d+|true|false|\{CONST#\w+\}")
_ARRAY = re.compile(r"\[.*; \d+\]")


class DebugTypes:
    """A struct, enum, union or closure gets rustc's own key as its identity."""

    def __init__(self, module: Module) -> None:
        self.modules = [module]  # probes add theirs
        self._local = module.crate
        self._types: dict[Node | None, Type] = {None: UNIT}
        self._nodes: dict[Type, Node] = {}
        self._layouts: dict[Type, Layout] = {}
        self._named: dict[tuple[str, int], list[Type]] = {}  # by stem, and how many modules there were

    def type_of(self, node: Node | None) -> Type:
        if node not in self._types and node:
            self._types[node] = self._convert(node)
        return self._types[node]

    def named(self, stem: str) -> list[Type]:
        key = stem, len(self.modules)
        if key not in self._named:
            nodes = (node for module in self.modules for node in module.debug.types_named(stem))
            self._named[key] = list(dict.fromkeys(map(self.type_of, nodes)))
        return self._named[key]

    def crate_name(self, name: str) -> str:
        """As paths spell it."""
        return LOCAL if name == self._local else "core" if name == "std" else name

    def signature(self, subprogram: Node) -> list[Type]:
        """The result, then the parameters."""
        return list(map(self.type_of, subprogram.required("type").slots("types")))

    def arguments(self, node: Node) -> list[tuple[str, Type]]:
        """Without lifetimes. Only a type has its parameter's name."""
        variants = [
            part.children("elements") for part in node.children("elements") if part.tag == "variant_part"
        ]
        holder = variants[0][0].required("baseType") if variants and variants[0] else node
        parameters, found = iter(holder.children("templateParams")), []
        for text in node.argument_names:
            parameter = None if _CONSTANT.fullmatch(text) else next(parameters, None)
            if parameter:
                found.append((parameter.name, _as_named(text, self.type_of(parameter.child("type")))))
            else:
                number = int(text) if text.lstrip("-").isdigit() else {"true": True, "false": False}.get(text)
                found.append(("", UNKNOWN if number is None else Amount(number)))
        return found

    def first_argument(self, function: Function) -> Type:
        """The `T` of `drop_in_place`, or the `Self` of a trait's method."""
        arguments = self.arguments(function.subprogram) if function.subprogram else []
        return arguments[0][1] if arguments else UNKNOWN

    def layout(self, subject: Type) -> Layout | None:
        """Of a type that came from here, or a tuple of such."""
        if isinstance(subject, TupleType) and subject not in self._nodes:
            self.named("(")
        if subject not in self._layouts and (node := self._nodes.get(subject)):
            self._layouts[subject] = self._lay_out(node)
        return self._layouts.get(subject)

    def is_unsized(self, subject: Type) -> bool:
        """A struct that ends in a slice shows that only in the pointers to it."""
        pointers = (each for stem in "&*" for each in self.named(stem))
        return any(isinstance(each, PointerType) and each.target == subject for each in pointers)

    def _convert(self, node: Node) -> Type:
        name, base = node.name, node.child("baseType")
        if node.kind == "DIBasicType":
            return UNIT if name == "()" else named(name)
        if node.tag == "typedef":
            return self.type_of(base)
        if node.tag == "array_type":
            return ArrayType(self.type_of(base), Amount(node.children("elements")[0].number("count")))
        if base and base.kind == "DISubroutineType":
            signature = tuple(map(self.type_of, base.slots("types")))
            return FunctionType(None, signature) if node.number("size") else FunctionType(_opaque(name))
        if pointer := _POINTER.fullmatch(name):
            thin = node if node.tag == "pointer_type" else node.children("elements")[0].required("baseType")
            target = _as_named(pointer[2], self.type_of(thin.child("baseType")))
            return PointerType(target, "mut" in pointer[1], raw="*" in pointer[1])
        if name.startswith("dyn ") or (name.startswith("(dyn ") and not node.children("elements")):
            return BoundType(True, (_opaque(name),))
        if node.tag == "pointer_type" or not (node.has("scope") or name.startswith("(")):
            return _opaque(name)  # a `Box`
        declared = self._declared(node)
        self._nodes[declared] = node
        return declared

    def _declared(self, node: Node) -> Type:
        if node.name.startswith("("):
            return TupleType(tuple(each.type for each in self._members(node)))
        crate, *modules, stem = node.path
        is_closure = stem.startswith("{closure_env#")
        arguments = () if is_closure else tuple(value for _, value in self.arguments(node))
        segments = (
            *map(Segment, (self.crate_name(crate), *modules)),
            Segment(stem.replace("_env#", "#"), arguments),
        )
        # An enum without fields has no key, but nothing else about it is generic either.
        identity = node.text("identifier") or repr((segments, self._lay_out(node)))
        path = Path(segments, identity=identity)
        return ClosureType(path) if is_closure else path

    def _lay_out(self, node: Node) -> Layout:
        size, align, parts = node.number("size") // 8, node.number("align") // 8, node.children("elements")
        if node.tag == "enumeration_type":
            values = {each.name: each.number("value") for each in parts}
            tag = Tag(0, size, {name: value % (1 << 8 * size) for name, value in values.items()})
            return Layout(size, align, "enum", dict.fromkeys(values, ()), values, tag)
        if parts and parts[0].tag == "variant_part":
            return self._enum(size, align, parts[0])
        return Layout(
            size, align, "union" if node.tag == "union_type" else "struct", {"": self._members(node)}
        )

    def _enum(self, size: int, align: int, part: Node) -> Layout:
        nodes, field = part.children("elements"), part.child("discriminator")
        variants = {each.name: self._members(each.required("baseType")) for each in nodes}
        possible = [each for each in nodes if all(self._has_values(one.type) for one in variants[each.name])]
        untagged = [each.name for each in possible if not (field and each.has("extraData"))]
        discriminants = {name: position for position, name in enumerate(variants)}
        if len(untagged) > 1 or not (field or any(variants.values())):
            return Layout(size, align, "enum", variants)  # `enum One { A = 5 }` does not show its 5
        if field is None:
            return Layout(size, align, "enum", variants, discriminants, None, "".join(untagged))
        bits = field.number("size")
        if all(each.has("extraData") for each in nodes):
            signed = field.required("baseType").name.startswith("i")
            discriminants = {each.name: wrap(bits, signed, each.number("extraData")) for each in nodes}
        stored = {
            each.name: each.number("extraData") % (1 << bits) for each in possible if each.has("extraData")
        }
        tag = Tag(field.number("offset") // 8, bits // 8, stored)
        return Layout(size, align, "enum", variants, discriminants, tag, "".join(untagged))

    def _members(self, node: Node) -> tuple[Member, ...]:
        return tuple(
            Member(
                re.sub(r"^__(?=\d+$)", "", each.name),
                each.number("offset") // 8,
                self.type_of(each.child("baseType")),
            )
            for each in node.children("elements")
        )

    def _has_values(self, subject: Type) -> bool:
        if isinstance(subject, ArrayType):
            return subject.length == Amount(0) or self._has_values(subject.element)
        layout = self.layout(subject) if subject in self._nodes else None
        if layout is None or layout.kind == "union":
            return subject != NEVER
        return any(
            all(self._has_values(each.type) for each in members) for members in layout.variants.values()
        )


def _as_named(text: str, described: Type) -> Type:
    """A slice is described by the type of its elements, so only its name shows it."""
    if text == "str":
        return named(text)
    return SliceType(described) if text.startswith("[") and not _ARRAY.fullmatch(text) else described


def _opaque(name: str) -> Path:
    return Path((Segment(name),), identity=name)
