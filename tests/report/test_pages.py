"""Each code has a page, and its examples do what the page says."""

import re
from pathlib import Path

import pytest

from cuq_lsp.analysis.analyzer import Analyzer
from cuq_lsp.analysis.settings import Settings
from cuq_lsp.checks import pages
from cuq_lsp.report.findings import Code, Verdict
from cuq_lsp.rust import Unit


@pytest.fixture(scope="module")
def analyzer():
    analyzer = Analyzer(Settings())
    yield analyzer
    analyzer.close()


def check_example(analyzer, folder, code, heading):
    example = re.search(rf"## {heading}\n\n```rust\n(.*?)```", pages.page(code), re.DOTALL)
    path = folder / f"{heading.lower()}.rs"
    path.write_text(example[1])
    report = analyzer.check(Unit(path))
    assert report.failures == ()
    [kernel] = report.kernels
    return kernel


def test_each_code_has_exactly_one_page():
    assert sorted(page.stem for page in Path(pages.__file__).parent.rglob("*.md")) == sorted(Code)


@pytest.mark.slow
@pytest.mark.parametrize("code", Code)
def test_the_bad_example_gives_the_code_and_the_good_one_nothing(analyzer, tmp_path, code):
    assert pages.page(code).startswith(f"# {code}\n")
    bad, good = (check_example(analyzer, tmp_path, code, heading) for heading in ("Bad", "Good"))
    assert code in {diagnostic.code for diagnostic in bad.diagnostics}
    assert good.diagnostics == ()
    assert good.verdict in (Verdict.PROVED, Verdict.PASSED, Verdict.BOUNDED)
