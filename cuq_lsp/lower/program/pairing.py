"""Pairs the calls and drops of a body with the instructions that rustc compiled them to.

The IR keeps MIR's block numbers as labels, except that a block with one way in is merged into the block
before it. Within such a run, calls keep their order. Every call, atomic and `asm!` of the IR has to be
accounted for, in exactly one way, which is also a check on our reading of the MIR.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cuq_lsp.ir.module import Effect, Function, Kind, Module
from cuq_lsp.ir.symbols import Item, demangle
from cuq_lsp.lower.errors import Disagreement, Unmodelled
from cuq_lsp.lower.program.instance import Instance
from cuq_lsp.lower.program.resolver import fits
from cuq_lsp.lower.program.types import Types
from cuq_lsp.mir import syntax as mir
from cuq_lsp.mir.body import Body
from cuq_lsp.mir.types import LOCAL, Path, Type

DROP_GLUE = ("drop_in_place", "drop_glue")
CALL_METHODS = ("call", "call_mut", "call_once")
_MIR_LABEL = re.compile(r"start|bb(\d+)")
_NAMED_LIKE_LABEL = re.compile(r"%bb(\d+)(?![\w.])")
_FAILURE_LABEL = re.compile(r"(panic|terminate|cleanup|unreachable)\d*")
_FOREIGN_ABI = re.compile(r'ZeroSized: (?:#\[\w+\] ?)?(?:unsafe )?extern "(?!rust-)')
_HELPER = re.compile(r"llvm\.(?!nvvm\.).*|memcmp|bcmp")
_NEVER_DECLARED = re.compile(r"llvm\.(mem|lifetime|assume|expect|fpto|[us]cmp|\w+\.with\.overflow).*")

_Pairs = tuple["_Pairs", int, Effect] | None  # a list of blocks with their effects, last first
TypeOf = Callable[[mir.Place], Type]


@dataclass(frozen=True)
class _Step:
    block: int
    accepts: Callable[[Effect], bool]
    is_optional: bool = False


class Pairing:
    def __init__(self, instance: Instance, function: Function, module: Module, types: Types) -> None:
        self._instance = instance
        self._function = function
        self._module = module
        self._types = types
        self._numbers = _block_numbers(instance.body, function)
        self._labels = {block: label for label, block in self._numbers.items()}
        self._runs = {block: run for run in map(self._run, self._labels) for block in run}
        self._effects: dict[int, Effect | None] = {}

    def is_compiled(self, block: int) -> bool:
        """rustc leaves out what a constant condition rules out."""
        run = self._runs.get(block)
        return run is not None and not self._function.blocks[self._labels[run[0]]].is_unreachable

    def successors(self, block: int) -> set[int]:
        """Where a compiled block that branches can go on. rustc has decided a constant condition."""
        exits = self._instructions(self._runs[block])[1]
        return {*filter(self.is_compiled, exits)} or exits

    def effect(self, block: int, type_of: TypeOf) -> Effect | None:
        """What a block's terminator became."""
        if not self.is_compiled(block):
            return None
        if block not in self._effects:
            run = self._runs[block]
            self._effects |= dict.fromkeys(run) | self._pair(run, type_of)
        return self._effects[block]

    def _run(self, block: int) -> list[int]:
        run = [block]
        while len(targets := [*self._instance.body.block(run[-1]).targets.values()]) == 1:
            if targets[0] in self._labels or targets[0] in run:
                break
            run += targets
        return run

    def _pair(self, run: list[int], type_of: TypeOf) -> dict[int, Effect]:
        effects, _ = self._instructions(run)
        ways: dict[int, list[_Pairs]] = {0: [None]}  # by the number of effects that they account for
        for step in filter(None, (self._step(block, type_of) for block in run)):
            following: dict[int, list[_Pairs]] = {
                at: [*each] for at, each in ways.items() if step.is_optional
            }
            for start, earlier in ways.items():
                for at in _candidates(effects, start):
                    if at < len(effects) and step.accepts(effects[at]):
                        paired: list[_Pairs] = [(pairs, step.block, effects[at]) for pairs in earlier]
                        following[at + 1] = [*following.get(at + 1, ()), *paired][:2]
            ways = following
        complete = [
            pairs for at, each in ways.items() if len(effects) in _candidates(effects, at) for pairs in each
        ]
        if len(complete) != 1:
            raise self._disagreement(run, "can be paired in several ways" if complete else "differ")
        found, pairs = {}, complete[0]
        while pairs:
            pairs, block, found[block] = pairs
        return found

    def _instructions(self, run: list[int]) -> tuple[list[Effect], set[int]]:
        """Its effects and exits, with those of blocks that rustc adds, as for filling an array."""
        effects, seen, exits, pending = [], set(), set(), [self._labels[run[0]]]
        while pending:
            block = self._function.blocks[pending.pop()]
            effects += [each for each in block.effects if not _NEVER_DECLARED.fullmatch(each.symbol)]
            for label in block.successors[::-1]:
                if label in self._numbers:
                    exits.add(self._numbers[label])
                elif label not in seen and not _FAILURE_LABEL.fullmatch(label):
                    seen.add(label)
                    pending.append(label)
        targets = {*self._instance.body.block(run[-1]).targets.values()}
        if not exits <= targets or (len(targets) > 1 and not exits):
            raise self._disagreement(run, "lead to different blocks")
        return effects, exits

    def _step(self, block: int, type_of: TypeOf) -> _Step | None:
        printed = self._instance.body.block(block)
        match printed.terminator:
            case mir.Assembly():
                return _Step(block, Effect(Kind.ASSEMBLY).__eq__)
            case mir.Drop(place):
                return _Step(block, lambda effect: self._drops(effect, type_of(place)), is_optional=True)
            case mir.FunctionCall(callee=mir.FunctionItem(path)):
                is_foreign = bool(_FOREIGN_ABI.search(printed.last.code))
                return self._call_step(block, self._instance.qualified(path), is_foreign)
            case mir.FunctionCall():
                return _Step(
                    block,
                    lambda effect: effect.kind in (Kind.CALL, Kind.INDIRECT_CALL) and not is_helper(effect),
                )
        return None

    def _call_step(self, block: int, path: Path, is_foreign: bool) -> _Step | None:
        if path.in_core and path.name in DROP_GLUE:
            return _Step(block, lambda effect: self._drops(effect, path.arguments[0]), is_optional=True)
        if not path.plain.startswith("core::intrinsics::"):
            return _Step(block, lambda effect: _may_be_call_of(effect, path, is_foreign))
        if path.name.startswith("assert_"):  # about a type, so rustc has decided it
            return _Step(block, lambda effect: "panic_nounwind" in effect.symbol, is_optional=True)
        if path.name.startswith("atomic_"):
            return _Step(block, Effect(Kind.ATOMIC).__eq__)
        return (
            _Step(block, Effect(Kind.ASSEMBLY).__eq__, is_optional=True) if path.name == "black_box" else None
        )

    def _drops(self, effect: Effect, subject: Type) -> bool:
        if effect.kind is Kind.INDIRECT_CALL:
            return self._types.is_unsized(subject)
        if not is_drop_glue(demangle(effect.symbol)):
            return False
        glue = self._module.functions.get(effect.symbol)
        return glue is None or fits(
            self._types.resolver.resolve(subject), self._types.debug.first_argument(glue)
        )

    def _disagreement(self, run: list[int], how: str) -> Disagreement:
        return Disagreement(f"the MIR and the IR of `{self._function.item.name}` {how} from bb{run[0]} on")


def _block_numbers(body: Body, function: Function) -> dict[str, int]:
    """By label. LLVM adds digits to a label if a variable, such as `bb2`, has taken its name."""
    numbers = {
        label: int(found[1] or 0) for label in function.blocks if (found := _MIR_LABEL.fullmatch(label))
    }
    if not any(_MIR_LABEL.fullmatch(each.name) and each.name != "start" for each in body.variables):
        return numbers
    count = body.block_count
    for taken in {int(each) for each in _NAMED_LIKE_LABEL.findall(function.text)} - {*numbers.values()}:
        longer = [label for label in numbers if label.startswith(f"bb{taken}")] if taken < count else []
        if len(longer) > 1 or any(numbers[label] < count for label in longer):
            raise Unmodelled(f"a variable that is named like a block of MIR, such as `bb{taken}`")
        numbers |= dict.fromkeys(longer, taken)
    return numbers


def _candidates(effects: list[Effect], start: int) -> Iterator[int]:
    """The positions that can come next, once helpers are skipped. The end counts as one."""
    for at in range(start, len(effects) + 1):
        yield at
        if at < len(effects) and not is_helper(effects[at]):
            return


def is_drop_glue(item: Item | None) -> bool:
    return item is not None and item.crate == "core" and item.name in DROP_GLUE


def is_helper(effect: Effect) -> bool:
    """Whether rustc made it from a statement or an intrinsic, which lowering reads in the MIR."""
    item = demangle(effect.symbol)
    return str(item).startswith("core::intrinsics::") if item else bool(_HELPER.fullmatch(effect.symbol))


def _may_be_call_of(effect: Effect, path: Path, is_foreign: bool) -> bool:
    """A dependency may export a function under another name, and `link_name` gives any."""
    if effect.kind is not Kind.CALL or is_helper(effect):
        return (
            is_foreign if effect.kind is Kind.CALL else effect.kind is Kind.INDIRECT_CALL and bool(path.trait)
        )
    item = demangle(effect.symbol)
    if item is None or (item.is_closure and path.name in CALL_METHODS):
        return True
    return item.name == path.name or not (path.owner or path.in_core or path.segments[0].name == LOCAL)
