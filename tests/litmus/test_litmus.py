"""The Coq model against litmus tests: our own, and the published ones in `CUQ_LITMUS_DIR`."""

import csv
import os
import random
from contextlib import closing, suppress
from pathlib import Path

import pytest

from cuq_lsp.base.budget import Budget
from cuq_lsp.cli import main
from cuq_lsp.coq.checker import CoqChecker
from cuq_lsp.litmus.candidates import candidates
from cuq_lsp.litmus.decide import MODULE, decide, decide_file
from cuq_lsp.litmus.orders import partial_orders
from cuq_lsp.litmus.parse import parse
from cuq_lsp.litmus.syntax import LitmusError, Unsupported

PROGRAMS = Path(__file__).with_name("programs")
OURS = {path.stem: path.read_text() for path in sorted(PROGRAMS.glob("*.litmus"))}
PUBLISHED = os.environ.get("CUQ_LITMUS_DIR")


@pytest.fixture(scope="module")
def checker():
    with closing(CoqChecker()) as coq:
        coq.warm_up(Budget(), [MODULE])
        yield coq


def changed(name, old, new):
    assert old in OURS[name]
    return OURS[name].replace(old, new)


@pytest.mark.parametrize("name", OURS)
def test_our_own_tests_hold(checker, name):
    assert str(decide(OURS[name], checker, Budget())) == "true"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("publish", "release", "relaxed"),
        ("publish", "acquire.gpu", "acquire.cta"),
        ("publish", "cta 1,gpu 0", "cta 0,gpu 1"),
        ("dekker", "fence.sc.gpu ", "fence.acq_rel.gpu "),
        ("dekker", "sc.gpu", "sc.cta"),
        ("counter", "relaxed.gpu", "relaxed.cta"),
        ("barrier", "P1@cta 0", "P1@cta 1"),
        ("barrier", "| bar.cta.sync", "| bar.cta.arrive"),
        ("barrier", "sync 0", "sync 0, 0, 1"),
        ("thin-air", "beq r0, 0, END", ""),
        ("thin-air", "add r1, r0, 0", "ld r1, 1"),
        ("read-read", "ld.relaxed.gpu", "ld.weak"),
        ("relay", "atom.relaxed.gpu", "atom.relaxed.cta"),
        ("write-write", "x == 2", "~(x == 2)"),
    ],
)
def test_weakened_they_fail(checker, name, old, new):
    assert str(decide(changed(name, old, new), checker, Budget())) == "false"


def test_threads_that_hang_have_no_outcome(checker):
    hanging = changed("barrier", "sync 0", "sync 0, 0, 3").replace("forall", "exists")
    assert str(decide(hanging, checker, Budget())) == "false"


@pytest.mark.slow
@pytest.mark.skipif(not PUBLISHED, reason="CUQ_LITMUS_DIR is not set")
def test_published_verdicts(checker):
    with Path(PUBLISHED, "expected.csv").open() as table:
        expected = {row["file"]: row["ptx75"] for row in csv.DictReader(table)}
    assert expected
    assert {file: str(decide_file(Path(PUBLISHED, file), checker, Budget())) for file in expected} == expected


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("st.weak data, 7", "sust.weak data, 7", "`sust.weak` with 2 operands"),
        ("st.release.gpu", "st.acquire.gpu", "the qualifiers of `st.acquire.gpu`"),
        ("ld.acquire.gpu r0, flag", "atom.acquire.gpu.add r0, flag, 1", "a loop that does more than poll"),
        ("{ }", "{ y @ generic aliases data }", "aliases and proxies"),
        ("== 7", "== 4294967303", "values beyond 32 bits"),
    ],
)
def test_unsupported(checker, old, new, reason):
    assert str(decide(changed("publish", old, new), checker, Budget())) == f"unsupported ({reason})"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("PTX", "X86", "line 1, column 1"),
        ("0, WAIT", "0, AWAY", "no label `AWAY`"),
        ("P1:r1", "P2:r1", "no thread P2"),
        ("| WAIT:", "", "a cell for each"),
        ("data, 7", "7, data", "wrong operands"),
        ("P1:r1 == 7", "~" * 5000 + "P1:r1 == 7", "nested too deeply"),
        ("{", " " * 100_000 + "{", "longer than"),
    ],
    ids=lambda text: text[:12],
)
def test_errors(checker, old, new, message):
    with pytest.raises(LitmusError, match=message):
        decide(changed("publish", old, new), checker, Budget())


def test_the_command(tmp_path, capsys):
    windows = tmp_path / "naïve copy.litmus"
    windows.write_bytes(
        b"\xef\xbb\xbf" + changed("publish", "release", "relaxed").replace("\n", "\r\n").encode()
    )
    files = [str(PROGRAMS / "dekker.litmus"), str(tmp_path / "absent"), str(windows)]
    assert main(["litmus", *files]) == 2
    printed = capsys.readouterr()
    assert printed.out == f"{files[0]}: true\n{files[2]}: false\n"
    assert printed.err.startswith(f"error: {files[1]}: ")


def test_every_partial_order_is_listed_once():
    counts = [len(set(map(frozenset, partial_orders(tuple(range(size)))))) for size in range(5)]
    assert counts == [len(partial_orders(tuple(range(size)))) for size in range(5)] == [1, 1, 3, 19, 219]


def test_damaged_files_are_read_or_refused():
    chance, read = random.Random(0), 0
    words = [word for text in OURS.values() for word in text.split(" ") if word]
    for _ in range(1500):
        pieces = [word for word in chance.choice(list(OURS.values())).split(" ") if word]
        for _ in range(chance.randint(1, 2)):
            pieces[chance.randrange(len(pieces))] = chance.choice(
                (*words[:400], "", '"', "\0", "é", "-", "9" * 30)
            )
        with suppress(LitmusError, Unsupported):
            list(candidates(parse(" ".join(pieces)), True, Budget()))
            read += 1
    assert 100 < read < 1400
