"""The witness as a picture, a table and a page."""

from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from cuq_lsp.base.spans import Edit, Span
from cuq_lsp.report import html, picture
from cuq_lsp.report.findings import (
    Assumption,
    Code,
    Diagnostic,
    Failure,
    Fix,
    KernelReport,
    Severity,
    Trace,
    TraceStep,
    TraceThread,
    UnitReport,
    Verdict,
)


def line(number, file="k.rs"):
    return Span(file, number, 1, number, 2)


MESSAGE_PASSING = Trace(
    launch="grid = 2, block = 1",
    threads=(TraceThread("block 0", "thread 0"), TraceThread("block 1", "thread 0")),
    steps=(
        TraceStep(0, "store", "data[0] = 42", span=line(8), in_violation=True),
        TraceStep(0, "store", "ready = 1", "relaxed.sys", line(9)),
        TraceStep(1, "load", "ready == 1", "acquire.sys", line(11), reads_from=1),
        TraceStep(1, "load", "data[0]", span=line(12), in_violation=True),
    ),
    missing_link=(1, 2),
    omitted="2 other threads",
)
BARRIER = Trace(
    launch="grid = 2, block = 2",
    threads=(
        TraceThread("block 0", "thread 0"),
        TraceThread("block 1", "thread 0"),
        TraceThread("block 0", "thread 1"),
    ),
    steps=(
        TraceStep(0, "barrier", "barrier", meeting=0),
        TraceStep(2, "store", "tile[1] = 1"),
        TraceStep(2, "barrier", "barrier", meeting=0),
        TraceStep(1, "store", "out[0] = 1"),
    ),
)


RELEASE = Fix("Strengthen to Release", (Edit(line(9), "Release"),))


def drawn(trace, fix=None, layout=picture.Columns):
    return ElementTree.fromstring(picture.draw(layout(trace, fix)))


def cards(trace):
    steps = sorted(drawn(trace).findall("g[@data-step]"), key=lambda step: step.get("data-step"))
    return [(int(step.find("rect").get("x")), int(step.find("rect").get("y"))) for step in steps]


def test_the_table_has_a_column_for_each_thread():
    assert picture.table(MESSAGE_PASSING, RELEASE).splitlines() == [
        "Launch: grid = 2, block = 1",
        "",
        "step  line  block 0, thread 0        block 1, thread 0",
        "----  ----  -----------------------  ------------------------",
        "1     8     data[0] = 42                                       <- race",
        "2     9     ready = 1 (relaxed.sys)",
        "3     11                             ready == 1 (acquire.sys)  reads from step 2",
        "4     12                             data[0]                   <- race",
        "",
        "Missing link: nothing orders step 2 before step 3.",
        "Fix: Strengthen to Release.",
        "Not shown: 2 other threads.",
    ]


@pytest.mark.parametrize("layout", [picture.Columns, picture.Stack])
def test_the_picture_marks_the_race_and_the_missing_link(layout):
    svg = drawn(MESSAGE_PASSING, layout=layout)
    assert [step.get("data-step") for step in svg.findall("g/rect[@class='badge']/..")] == ["0", "3"]
    assert [len(svg.findall(f"g[@class='{kind}']")) for kind in ("reads-from", "missing")] == [1, 1]


@pytest.mark.parametrize(
    ("edits", "labels"),
    [
        ({9: "Release"}, {"1": "Fix: Do"}),
        ({1: "use a::b;", 9: "Gpu", 11: "Gpu"}, {"1": "Fix: Do", "2": "Fix: Do"}),
        ({14: "sync();"}, {"3": "Fix at line 14: Do"}),
        ({7: "// cuq: block = 1"}, {}),
    ],
)
def test_the_fix_stands_in_the_lanes_that_it_changes(edits, labels):
    svg = drawn(MESSAGE_PASSING, Fix("Do", tuple(Edit(line(at), text) for at, text in edits.items())))
    steps = svg.findall("g/text[@class='remedy']/..")
    assert {step.get("data-step"): step.find("text[@class='remedy']").text for step in steps} == labels


def test_a_long_step_is_wrapped_and_keeps_its_words():
    text = "table.bins[1024].count → 4294967295"
    trace = replace(BARRIER, steps=(TraceStep(0, "load", text),))
    first, second = (each.text for each in drawn(trace).findall("g/text[@class='action']"))
    assert f"{first} {second}" == text


def test_no_arrow_joins_the_racing_accesses():
    *earlier, racing_load = MESSAGE_PASSING.steps
    trace = replace(MESSAGE_PASSING, steps=(*earlier, replace(racing_load, reads_from=0)))
    assert picture.cross_thread_reads(trace) == [(1, 2)]


def test_a_barrier_is_one_row_after_all_that_precedes_it():
    (_, first_arrival), (_, store), (_, last_arrival), (_, later) = cards(BARRIER)
    assert store < first_arrival == last_arrival < later


def test_the_lanes_of_a_block_are_side_by_side():
    (first_of_block, _), (second_of_block, _), _, (other_block, _) = cards(BARRIER)
    assert first_of_block < second_of_block < other_block


def test_user_text_stays_text_and_the_page_loads_nothing():
    text = '"><script src="x">`<img src=x>`'
    span = line(1, text)
    steps = (TraceStep(0, "load", text, text, span, text), TraceStep(1, "load", text))
    trace = Trace(text, (TraceThread(text, text),) * 2, steps, (0, 1), text)
    diagnostic = Diagnostic(Code.DATA_RACE, Severity.ERROR, text, span, fixes=(Fix(text, ()),), trace=trace)
    racy = KernelReport(text, span, Verdict.VIOLATION, text, text, (Assumption(text, text),), (diagnostic,))
    kernels = racy, replace(racy, verdict=Verdict.UNKNOWN, diagnostics=())
    tags, data = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = data.append
    parser.feed(html.render([UnitReport(kernels, (Failure(text, text),), notices=(text,))]))
    assert {tag for tag, _ in tags} >= {"svg", "section"}
    assert not [tag for tag, attributes in tags if tag == "script" or "src" in attributes]
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in tags)
    assert text in data
    assert "url(" not in html.style()
