"""Reads an instruction's qualifiers, which may come in any order."""

from collections.abc import Container

from cuq_lsp.lower.ptx.frame import not_modelled
from cuq_lsp.lower.ptx.syntax import Instruction


class Qualifiers:
    def __init__(self, instruction: Instruction) -> None:
        self._instruction, self._rest = instruction, instruction.qualifiers

    def take(self, wanted: Container[str]) -> str:
        """The first that is wanted and not yet taken; empty if there is none."""
        found = next((name for name in self._rest if name in wanted), "")
        if found:
            self._rest.remove(found)
        return found

    def has(self, name: str) -> bool:
        return bool(self.take([name]))

    def finish(self, *harmless: str) -> None:
        """Refuses one that nobody has asked for."""
        if set(self._rest).difference(harmless):
            raise not_modelled(self._instruction)
