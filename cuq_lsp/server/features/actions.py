"""Quick fixes, "Fix all", and the actions that lead from a finding to its witness or to a save.

A fix was checked against one text. It is offered for that text, and for what other fixes of the same
check have made of it, so that several can be applied before the next save.
"""

from collections.abc import Iterable, Iterator, Sequence

from lsprotocol import types

from cuq_lsp.base.spans import Edit, are_disjoint, by_file
from cuq_lsp.base.text import apply_edits, digest, read_if_present
from cuq_lsp.repair.selection import independent, merged, preferred
from cuq_lsp.report.findings import Diagnostic, Fix, KernelReport
from cuq_lsp.server.features import commands
from cuq_lsp.server.features.diagnostics import convert
from cuq_lsp.server.features.view import View

FIX_ALL = "source.fixAll.cuq"
_QUICK_FIX = types.CodeActionKind.QuickFix.value
KINDS = [_QUICK_FIX, FIX_ALL]


def are_pending(views: Iterable[View], path: str, params: types.CodeActionParams) -> bool:
    """Whether a check that is still running could add to the answer."""
    return any(_is_pending(view, path, params) for view in views if view.state.check)


def _is_pending(view: View, path: str, params: types.CodeActionParams) -> bool:
    """An editor waits for all its servers, so we hold it up only where we have something to fix."""
    unfinished = view.state.outdated or not all(kernel.final for kernel in view.snapshot.report.kernels)
    if params.context.only and not _wants(params, _QUICK_FIX):
        document = view.documents.at(path)
        is_saved = document is None or document.text == document.saved_text
        return unfinished and is_saved and _wants(params, FIX_ALL)
    if here := list(_findings_at(view, path, params.range)):
        owners = (check for kernel, found, _ in here for check in kernel.checks if found in check.diagnostics)
        return view.state.outdated or not all(check.final for check in owners)
    return unfinished and any(each.source == "cuq" for each in params.context.diagnostics)


def actions(
    views: Iterable[View], path: str, params: types.CodeActionParams, versioned: bool, can_save: bool
) -> list[types.CodeAction]:
    found: list[types.CodeAction] = []
    for view in views:
        builder = _Builder(view, versioned)
        quick = list(builder.quick_fixes(path, params.range))
        if _wants(params, _QUICK_FIX):
            found += quick
        # In a menu of everything, "Fix all" is worth a line only if it does more than the line above.
        if _wants(params, FIX_ALL) and (params.context.only or quick):
            found += builder.fix_all(path, at_least=1 if params.context.only else 2)
        if _is_menu(params):
            found += _commands(view, path, params.range, can_save)
    return [
        action
        for position, action in enumerate(found)
        if all(_effect(action) != _effect(other) for other in found[:position])
    ]


def _effect(action: types.CodeAction) -> object:
    return action.title, action.edit, action.command


def _is_menu(params: types.CodeActionParams) -> bool:
    """An editor that applies every quick fix on a save must not get those that open or save something."""
    is_invoked = params.context.trigger_kind == types.CodeActionTriggerKind.Invoked
    return not params.context.only or (is_invoked and _wants(params, _QUICK_FIX))


def _commands(view: View, path: str, where: types.Range, can_save: bool) -> Iterator[types.CodeAction]:
    here = list(_findings_at(view, path, where))
    if here and can_save and (edited := view.edited_files):
        save = types.Command(
            "Save to check again", commands.SAVE, arguments=list(map(view.documents.uri, edited))
        )
        yield types.CodeAction(title=save.title, kind=types.CodeActionKind.QuickFix, command=save)
    for kernel, diagnostic, found in here:
        if diagnostic.trace:
            show = commands.witness_command(view, kernel, diagnostic)
            yield types.CodeAction(
                title=show.title,
                kind=types.CodeActionKind.QuickFix,
                diagnostics=[convert(view, diagnostic, found)],
                command=show,
            )


def _wants(params: types.CodeActionParams, kind: str) -> bool:
    only = [getattr(each, "value", each) for each in params.context.only or ()]
    return not only or any(f"{kind}.".startswith(f"{wanted}.") for wanted in only)


def _findings_at(
    view: View, path: str, where: types.Range
) -> Iterator[tuple[KernelReport, Diagnostic, types.Range]]:
    """Anywhere on the line will do: few people put the cursor on the squiggle first."""
    for kernel, diagnostic in view.snapshot.findings():
        found = view.range(diagnostic.span) if diagnostic.span.file == path else None
        if found and _share_a_line(found, where):
            yield kernel, diagnostic, found


def _share_a_line(one: types.Range, other: types.Range) -> bool:
    return one.start.line <= other.end.line and other.start.line <= one.end.line


def _checked(kernel: KernelReport, path: str) -> list[Fix]:
    """As many of the kernel's fixes as were checked together, if it has one for this file."""
    here = preferred(each for each in kernel.diagnostics if each.span.file == path)
    if any(fix.combines for fix in here):
        return [fix for fix in preferred(kernel.diagnostics) if fix.combines]
    return here[:1]


class _Builder:
    def __init__(self, view: View, versioned: bool) -> None:
        self._view = view
        self._versioned = versioned

    def quick_fixes(self, path: str, where: types.Range) -> Iterator[types.CodeAction]:
        for _, diagnostic, found in _findings_at(self._view, path, where):
            for fix in diagnostic.fixes:
                if edit := self._workspace_edit(fix.edits, path):
                    yield types.CodeAction(
                        title=fix.title,
                        kind=types.CodeActionKind.QuickFix,
                        diagnostics=[convert(self._view, diagnostic, found)],
                        is_preferred=fix.preferred,
                        edit=edit,
                    )
        for kernel in self._view.snapshot.kernels_in(path):
            name, needs = self._view.range(kernel.span), kernel.require_needs
            if (
                needs
                and name
                and _share_a_line(name, where)
                and (edit := self._workspace_edit(needs.edits, path))
            ):
                yield types.CodeAction(title=needs.title, kind=types.CodeActionKind.QuickFix, edit=edit)

    def fix_all(self, path: str, at_least: int) -> Iterator[types.CodeAction]:
        groups = [group for kernel in self._view.snapshot.report.kernels if (group := _checked(kernel, path))]
        chosen = {edit for fix in independent(map(merged, groups)) for edit in fix.edits}
        applied = self._applied(path) or frozenset()
        taken = {fix.edits for group in groups for fix in group if chosen.issuperset(fix.edits)}
        left = {edits for edits in taken if not applied.issuperset(edits)}
        if (
            len(left) >= at_least
            and applied <= chosen
            and (edit := self._workspace_edit(sorted(chosen), path))
        ):
            yield types.CodeAction(title="Fix all Cuq findings", kind=FIX_ALL, edit=edit)

    def _workspace_edit(self, edits: Sequence[Edit], origin: str) -> types.WorkspaceEdit | None:
        if self._applied(origin) is None:
            return None
        changes = {}
        for path, own in by_file(edits).items():
            text_edits = self._text_edits(path, own)
            if text_edits is None:
                return None
            changes[path] = text_edits
        return self._package(changes) if any(changes.values()) else None

    def _text_edits(self, path: str, edits: list[Edit]) -> list[types.TextEdit] | None:
        applied = self._applied(path)
        if applied is None:
            return None
        edits = [edit for edit in edits if edit not in applied]
        ranges = [found for edit in edits if (found := self._view.range(edit.span))]
        if len(ranges) < len(edits) or not are_disjoint([*edits, *applied]):
            return None
        snapshot, together = self._view.snapshot, applied.union(edits)
        intended = apply_edits(snapshot.texts[path], together)
        if applied and self._outcome(path, edits) != intended:
            return None  # among repeated lines, the alignment took one for another
        snapshot.fixed_texts[digest(intended)] = together
        return [types.TextEdit(found, edit.text) for found, edit in zip(ranges, edits, strict=True)]

    def _outcome(self, path: str, edits: list[Edit]) -> str:
        text = self._view.shown_text(path)
        for edit in reversed(edits):
            if offsets := self._view.offsets(edit.span):
                text = text[: offsets[0]] + edit.text + text[offsets[1] :]
        return text

    def _applied(self, path: str) -> frozenset[Edit] | None:
        """The edits of ours that the file has had since its check. None if it has had any other."""
        document = self._view.documents.at(path)
        text = document.text if document else read_if_present(path)
        if text is None or (document and document.replacement is not None):
            return None
        if text == self._view.snapshot.texts.get(path):
            return frozenset()
        return self._view.snapshot.fixed_texts.get(digest(text)) if document else None

    def _package(self, changes: dict[str, list[types.TextEdit]]) -> types.WorkspaceEdit:
        documents = self._view.documents
        if not self._versioned:
            return types.WorkspaceEdit(changes={documents.uri(path): each for path, each in changes.items()})
        edits = []
        for path, each in changes.items():
            document = documents.at(path)
            name = types.OptionalVersionedTextDocumentIdentifier(
                uri=documents.uri(path), version=document.version if document else None
            )
            edits.append(types.TextDocumentEdit(text_document=name, edits=each))
        return types.WorkspaceEdit(document_changes=edits)
