"""The parts of the server that need no process."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuq_lsp.base.alignment import Alignment
from cuq_lsp.base.spans import are_disjoint
from cuq_lsp.base.text import apply_edits
from cuq_lsp.server.config import Config
from cuq_lsp.server.features.markdown import code_block, prose

TEXTS = st.text("ab \n\f🦀", max_size=40)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(TEXTS, TEXTS)
def test_a_stretch_that_is_followed_has_the_same_text(old, new):
    alignment = Alignment(old, new)
    for start in range(len(old)):
        for end in range(start, min(start + 4, len(old)) + 1):
            if moved := alignment.follow(start, end):
                assert new[moved[0] : moved[1]] == old[start:end]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(TEXTS, TEXTS)
def test_the_edits_of_an_alignment_make_the_new_text(old, new):
    edits = list(Alignment(old, new).edits("k.rs"))
    assert are_disjoint(edits)
    assert apply_edits(old, edits) == new
    known = Alignment(old, new, edits)
    for start in range(len(old)):
        if moved := known.follow(start, start + 1):
            assert (new[moved[0]], known.origin(moved[0])) == (old[start], start)


@pytest.mark.parametrize(
    "new",
    [
        "zero\none\nf(HERE);\nthree\n",
        "ONE\nf(HERE);\nTHREE\nfour\n",
        "one\n    g(HERE);\nthree\n",
        "one\nf(HERE, 2);\nTHREE\n",
        "f(HERE);\n",
    ],
)
def test_a_stretch_survives_edits_around_it(new):
    old = "one\nf(HERE);\nthree\n"
    start, moved = old.index("HERE"), new.index("HERE")
    assert Alignment(old, new).follow(start, start + 4) == (moved, moved + 4)


def test_a_stretch_is_lost_when_it_is_edited():
    assert Alignment("f(HERE);\n", "f(HExRE);\n").follow(2, 6) is None


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("*ready == 0 and `*p < q_1`", r"\*ready == 0 and `*p < q_1`"),
        ("![x](http://a) <b>", r"\!\[x\](http\://a) \<b\>"),
        ("one ` tick [a](b)", r"one \` tick \[a\](b)"),
        ("first\n\n# second", r"first \# second"),
        ("`a``[b](c)`", "`a` `[b](c)`"),
        ("```[b](c)`", "` ` `[b](c)`"),
    ],
)
def test_user_text_stays_text_in_markdown(text, markdown):
    assert prose(text) == markdown


def test_a_code_block_cannot_be_closed_from_inside():
    assert code_block("```\n[a](b)") == "````\n```\n[a](b)\n````"


@pytest.mark.parametrize("section", [None, [], {"cuq": 3}, {"timeLimit": "x", "workers": 0, "coqPath": 1}])
def test_unusable_settings_get_their_defaults(section):
    assert Config.read(section) == Config()


def test_settings_are_read_with_or_without_their_section():
    settings = {"timeLimit": 5, "memoryLimit": 200, "workers": 1, "cache": False}
    config = Config.read(settings)
    assert (config.analysis.time_limit, config.analysis.memory_limit, config.workers) == (5, 200, 1)
    assert not config.analysis.use_cache
    assert Config.read({"cuq": settings}) == config
