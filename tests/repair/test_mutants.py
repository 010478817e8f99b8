"""Weakens each ordering, scope and fence of each correct protocol in turn."""

import re
from pathlib import Path

import pytest

from cuq_lsp.base.text import apply_edits
from cuq_lsp.report.findings import Code
from tests.support.checking import CLEAN, CORPUS, alarms, check_text

OWN = Path(__file__).parent / "protocols"
OUTSIDE_FENCE = r"(?<!fence\()(?<![\w:])"
WEAKENINGS = {
    r"(?<=fence\()((?:Ordering::)?)SeqCst": r"\1AcqRel",
    r"(?<!fn )\bfence\([\w:]+\);": "",
    OUTSIDE_FENCE
    + r"(Ordering::)?(Acquire|Release|AcqRel|SeqCst)(?=[,);])": "core::sync::atomic::Ordering::Relaxed",
    r"\b(ld|st|atom|red)\.(?:acquire|release|acq_rel)": r"\1.relaxed",
    r"\.(?:gpu|sys)\b": ".cta",
    r'"(?:fence|membar)\.[\w.]+;"': '""',
}

STILL_CORRECT = {
    "bool_lock:15:Ordering::SeqCst": "the spin only waits; the swap acquires",
    "ticket_lock:19:Ordering::AcqRel": "a ticket guards no data; the turn does",
    "look_back:22:Ordering::Release": "the aggregate travels in the status word itself",
}


def mutants():
    protocols = [*CORPUS.glob("atomics/*.rs"), *CORPUS.glob("reports/*.rs"), *OWN.glob("*.rs")]
    for path in sorted(path for path in protocols if "//~" not in path.read_text()):
        lines = path.read_text().split("\n")
        for number, line in enumerate(lines):
            if line.lstrip().startswith(("//", "use ")):
                continue
            for pattern, weaker in WEAKENINGS.items():
                for match in re.finditer(pattern, line):
                    changed = line[: match.start()] + match.expand(weaker) + line[match.end() :]
                    text = "\n".join([*lines[:number], changed, *lines[number + 1 :]])
                    name = f"{path.stem}:{number + 1}:{match[0].strip(chr(34))}"
                    yield pytest.param(name, text, id=name)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "text"), list(mutants()))
def test_a_mutant_is_repaired_or_known_to_be_correct(tmp_path, name, text):
    report = check_text(tmp_path, text)
    if name in STILL_CORRECT:
        assert report.verdict in CLEAN
        return
    found = alarms(report)
    assert found
    assert all(each.code in (Code.WEAK_ORDERING, Code.NARROW_SCOPE) and each.confirmed for each in found)
    edits = {edit for each in found for fix in each.fixes if fix.preferred for edit in fix.edits}
    assert check_text(tmp_path, apply_edits(text, edits)).verdict in CLEAN
