from cuq_lsp.cli import main


def test_explain_prints_the_page(capsys):
    assert main(["explain", "Weak-Ordering"]) == 0
    assert capsys.readouterr().out.startswith("# weak-ordering")


def test_doctor_finds_the_tools(capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert all(f"found    {tool}" in printed for tool in ("rustc", "Coq", "z3", "core for nvptx64"))


def test_doctor_says_how_to_install_what_is_missing(capsys, monkeypatch):
    monkeypatch.setenv("CUQ_COQC", "no-such-coq")
    assert main(["doctor"]) == 2
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("MISSING")]
    assert "apt install coq" in line
