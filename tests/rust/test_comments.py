import pytest

from cuq_lsp.assume.comments import InvalidComment, parse_comment
from cuq_lsp.rust.outline import outline


def bodies(comments):
    found = outline("k.rs", f"{comments}\n#[inline]\nfn kernel() {{}}\n")
    assert list(found.functions[0].comments) == found.comments
    return [comment.body for comment in found.comments]


@pytest.mark.parametrize(
    ("comments", "read"),
    [
        ("/* cuq: grid = 1 */", ["grid = 1"]),
        ("/** cuq: grid = 1 **/", ["grid = 1"]),
        (
            "/*\n * Sums.\n * cuq: grid = 1\n * cuq: requires n > 0\n *   && n < 9\n */",
            ["grid = 1", "requires n > 0 && n < 9"],
        ),
        ("// cuq grid = 1", ["grid = 1"]),
        ("// cuq requires n > 0 // why not", ["requires n > 0 // why not"]),
        ("// cuq allow(data-race) all write one value", ["allow(data-race) all write one value"]),
        ("// cuq-lsp: grid = 1\n// @cuq block = 2\n// cuq; grid = 1", ["grid = 1", "block = 2", "grid = 1"]),
        (
            "// cuq: requires n > 0 // not empty\n//   && n < 9\n// || n == 20",
            ["requires n > 0 && n < 9 || n == 20"],
        ),
        ("/// cuq: requires n > 0 &&\n/// n < 9", ["requires n > 0 && n < 9"]),
        ("// cuq: requires n > 0\n// cuq: && n < 9", ["requires n > 0 && n < 9"]),
        ("// cuq: requires n >= rows\n//   * cols", ["requires n >= rows * cols"]),
        ("// cuq: requires n > 0\n//\n// && n < 9", ["requires n > 0 && n < 9"]),
        ("// cuq: block = (16,\n// 16,)", ["block = (16, 16,)"]),
        ("// cuq:\n//   block = 32,\n//   grid = 1;", ["block = 32,", "grid = 1;"]),
        ("// cuq: grid = 1\n// - one block is enough\n// --------\n// block = 32 would do too", ["grid = 1"]),
        ("// cuq: allow(data-race) a <\n// b", ["allow(data-race) a <"]),
        ("// Cuq requires that n > 0.\n// Cuq proves this.\n// grid = 1", []),
        ("// // cuq: grid = 1\n/* // cuq: grid = 1 */\n/// Write `// cuq: grid = 1`.", []),
    ],
)
def test_a_directive_is_read_as_people_write_it(comments, read):
    assert bodies(comments) == read
    assert all(map(parse_comment, read))


def test_an_unfinished_directive_does_not_swallow_the_next():
    assert bodies("// cuq: block = (16,\n// cuq: grid = 1") == ["block = (16,", "grid = 1"]


@pytest.mark.parametrize(
    "comment", ["// cuq blok = 32", "// cuq block 32", "// cuq allow data-race", "/* cuq: */"]
)
def test_a_mistyped_directive_is_refused_and_not_ignored(comment):
    [body] = bodies(comment)
    with pytest.raises(InvalidComment):
        parse_comment(body)
