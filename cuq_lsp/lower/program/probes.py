"""Asks rustc, in a further run, for what neither the MIR nor the IR says.

A question is put where its names can be seen. If that may be one of several places, it is put at each, and
rustc says back which types it understood by them.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from cuq_lsp.base.spans import Span
from cuq_lsp.lower.program.debug_types import DebugTypes
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.program.instances import Instances
from cuq_lsp.lower.program.libraries import Libraries
from cuq_lsp.lower.program.resolver import Resolver
from cuq_lsp.lower.program.spelling import Speller, Unnameable, bare_name
from cuq_lsp.mir.body import Body
from cuq_lsp.mir.crate import read_bytes
from cuq_lsp.mir.parser import parse_path, parse_type
from cuq_lsp.mir.syntax import MirError
from cuq_lsp.mir.types import LOCAL, Path, TupleType, Type, components
from cuq_lsp.mir.verbose import without_regions
from cuq_lsp.rust import Compiled
from cuq_lsp.rust.probes import ITSELF, Answer, Question, describe_type, evaluate_constants

_QUALIFIED_CONSTANT = re.compile(r"const <(?<![*\w]const <).*")  # a leading literal is found quickly
_TRAIT_CONSTANT = re.compile(r"(?<![*\w])const (<.*?>::\w+)(?=[,;)\]} ])(?! as [^(]*>)")
_TYPE_ITEMS = ("struct_item", "enum_item", "union_item")
_NO_BODY = Body("const", "", "", "")


class Probes:
    def __init__(
        self,
        compiled: Compiled,
        libraries: Libraries,
        instances: Instances,
        debug: DebugTypes,
        resolver: Resolver,
    ) -> None:
        self.kernel: Span | None = (
            None  # a type is named beside it, where its module's private items are seen
        )
        self._compiled = compiled
        self._libraries = libraries
        self._instances = instances
        self._debug = debug
        self._resolver = resolver
        self._answers: dict[Question, Answer | None] = {}
        self._described: set[Type] = set()

    def constant(self, path: Path, user: Instance, form: str = ITSELF) -> tuple[bytes, Type] | None:
        """Bytes and type of an expression of this form. None if it holds a pointer, or has no name."""
        speller = Speller(self._resolver.is_in_module)
        plain = self._questions(path, speller)
        questions = [replace(each, expression=form.format(each.expression)) for each in plain]
        if not self._answers.keys() >= {*questions}:
            self._ask([*questions, *self._likely_questions(user)])
        answers = {self._answers[each] for each in questions if self._is_understood(each, speller)}
        answer = answers.pop() if len(answers) == 1 else None
        content = read_bytes(answer.rows) if answer else None
        return (content[1:], self._read(answer)[0]) if answer and content else None

    def describe(self, subject: Type) -> None:
        """Lets the resolver find a type that no variable or function of the crate has."""
        if subject in self._described:
            return
        self._described.add(subject)
        speller = Speller(self._resolver.is_in_module)
        with suppress(Unnameable):
            name, beside = speller.type(subject), self.kernel
            if questions := self._among_namesakes("0u8", speller):
                self._ask(questions)
                beside = next((each.beside for each in questions if self._is_understood(each, speller)), None)
            if (beside or not speller.inner) and (
                found := describe_type(self._compiled, name, beside, self._libraries.budget)
            ):
                module, probe = found
                self._debug.modules.append(module)
                self._resolver.learn(subject, components(self._debug.signature(probe)[1])[0])

    def _ask(self, questions: Iterable[Question]) -> None:
        new = [each for each in dict.fromkeys(questions) if each not in self._answers]
        self._answers |= dict.fromkeys(new) | evaluate_constants(self._compiled, new, self._libraries.budget)

    def _questions(self, path: Path, speller: Speller) -> list[Question]:
        """A local constant is asked about beside its declaration, where it can be named even if private."""
        index, is_local = self._compiled.index, path.owner is None and path.segments[0].name == LOCAL
        spans = [each.span for each in self._instances.declarations(path, "const")] if is_local else []
        if spans == [None]:
            spans = self._only_constant(path.name)
        declared = [each for span in spans if span and (each := index.value_at(span)) and not each.macro]
        declared = [each for each in declared if self._compiled.is_editable(each.span.file)]
        if free := [
            Question(f"r#{each.name}", each.span) for each in declared if each.container == each.span
        ]:
            return free
        try:
            expression = speller.constant(path)
        except Unnameable:
            return []
        if speller.inner or speller.inner_traits:
            return self._among_namesakes(expression, speller)
        return [Question(expression, each.container) for each in declared] or [
            Question(expression, None, is_foreign=speller.is_foreign)
        ]

    def _only_constant(self, name: str) -> list[Span | None]:
        """MIR gives no place for a constant that is one literal."""
        compiled = [each for each in self._libraries.local.under(name) if each.name.endswith(name)]
        written = self._compiled.index.items_named(name, "const_item")
        return [*written] if len(compiled) == len(written) == 1 else []

    def _among_namesakes(self, expression: str, speller: Speller) -> list[Question]:
        """rustc does not say which trait it understood, so that has to be the only one of its name."""
        index, types = self._compiled.index, f"({''.join(f'{name}, ' for name in speller.inner.values())})"
        traits = [index.items_named(name, "trait_item") for name in speller.inner_traits]
        if any(
            len(each) != 1 or index.is_in_a_macro(name)
            for name, each in zip(speller.inner_traits, traits, strict=True)
        ):
            return []
        places = [*(index.items_named(bare_name(each), *_TYPE_ITEMS) for each in speller.inner), *traits]
        return [Question(expression, place, types) for each in places for place in each]

    def _is_understood(self, question: Question, speller: Speller) -> bool:
        answer = self._answers[question]
        if answer is None or not speller.inner:
            return answer is not None
        resolve = self._resolver.resolve
        with suppress(MirError):
            return resolve(components(self._read(answer)[1])[0]) == resolve(TupleType((*speller.inner,)))
        return False

    def _read(self, answer: Answer) -> tuple[Type, ...]:
        return components(self._reader().concrete(parse_type(without_regions(answer.types))))

    def _reader(self) -> Instance:
        return self._instances.uncompiled(_NO_BODY, LOCAL, {})

    def _likely_questions(self, user: Instance) -> Iterator[Question]:
        """One run answers many, so the constants of the crate's traits that may come up are asked along."""
        texts = [(user, user.body.text)]
        if not self._answers:
            lines = dict.fromkeys(_QUALIFIED_CONSTANT.findall(self._compiled.mir))
            texts.append((self._reader(), without_regions("\n".join(lines))))
        for instance, text in texts:
            for written in dict.fromkeys(_TRAIT_CONSTANT.findall(text)):
                with suppress(MirError):
                    path = instance.qualified(parse_path(written))
                    is_own = path.trait and not path.trait.in_core
                    yield from self._questions(path, Speller(self._resolver.is_in_module)) if is_own else ()
