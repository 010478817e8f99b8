"""Tools and workers that are missing, killed or stuck, and editors that go away."""

import asyncio
import contextlib
import shutil

import psutil
import pytest
import pytest_asyncio

from tests.support.editor import PATIENCE, start_editor
from tests.support.faults import faulty_workers
from tests.support.programs import FIXED, HEADER, RACY, RACY_FILL, SAFE_FILL, fill

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


class Gate:
    """The real rustc behind a gate, which holds a check at a known point for as long as a test likes."""

    def __init__(self, folder):
        self.program = folder / "rustc"
        self._closed, self._ticket, self._held = (folder / name for name in ("closed", "ticket", "held"))
        self.program.write_text(f"""#!/bin/sh
if [ -e "{self._closed}" ] && ! rm "{self._ticket}" 2>/dev/null; then
    echo $$ > "{self._held}.new" && mv "{self._held}.new" "{self._held}"
    while [ -e "{self._closed}" ]; do sleep 0.1; done
fi
exec "{shutil.which("rustc")}" "$@"
""")
        self.program.chmod(0o755)

    def close(self, after_one_more=False):
        if after_one_more:
            self._ticket.touch()
        self._closed.touch()

    def open(self):
        self._closed.unlink(missing_ok=True)
        self._held.unlink(missing_ok=True)

    async def holds(self) -> psutil.Process:
        await eventually(self._held.exists)
        compiler = psutil.Process(int(self._held.read_text()))
        self._held.unlink()
        return compiler

    async def holds_worker(self) -> psutil.Process:
        return (await self.holds()).parent()


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.05)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def workers(editor):
    return [each for each in editor.processes()[0].children() if "cuq_lsp.workers" in command(each)]


def provers(editor):
    return [each for worker in workers(editor) for each in worker.children() if is_coq(each)]


def is_coq(process):
    return any(name in word for word in command(process)[:1] for name in ("coq", "rocq"))


def command(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


@pytest.fixture(scope="module")
def shared_gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture
def gate(shared_gate):
    yield shared_gate
    shared_gate.open()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_editor(workspace, shared_gate):
    async with start_editor([workspace], environment={"CUQ_RUSTC": str(shared_gate.program)}) as editor:
        yield editor


async def assert_unknown(editor, path, reason):
    await editor.settle()
    [verdict] = await editor.verdicts(path)
    assert verdict.startswith("Not checked")
    [diagnostic] = editor.diagnostics(path)
    assert diagnostic.code == "not-checked"
    assert reason in diagnostic.message


async def assert_next_save_works(editor, path):
    [diagnostic] = await editor.check(path, RACY_FILL)
    assert (diagnostic.code, diagnostic.data["confirmed"]) == ("data-race", True)


async def test_hover_and_lenses_answer_during_a_check(editor, path, gate):
    await editor.check(path, FIXED)
    gate.close()
    editor.save(path, "\n" + FIXED)
    await gate.holds()
    assert await editor.verdicts(path) == ["Checking…"]
    assert "st.release.sys" in await editor.hover(path, "store(1")
    assert await editor.actions(path, "use core") == []


async def test_a_newer_save_ends_the_compiler_and_keeps_coq_warm(editor, path, gate):
    editor.configure(cache=False)
    await editor.check(path, FIXED)
    warm = workers(editor), provers(editor)
    assert all(warm)
    gate.close()
    editor.save(path, "\n" + FIXED)
    compiler = await gate.holds()
    editor.save(path, RACY_FILL)
    await eventually(lambda: has_ended(compiler))
    gate.open()
    await editor.settle()
    assert [each.code for each in editor.diagnostics(path)] == ["data-race"]
    assert (workers(editor), provers(editor)) == warm


async def test_a_code_action_waits_for_its_fix_to_be_checked(editor, path, gate):
    editor.configure(cache=False)
    await editor.check(path, SAFE_FILL)
    gate.close(after_one_more=True)
    editor.save(path, RACY)
    await gate.holds()
    await editor.until(lambda: editor.diagnostics(path))
    answer = asyncio.ensure_future(editor.actions(path, "Ordering::Relaxed"))
    await asyncio.sleep(0)
    await editor.catch_up()
    assert not answer.done()
    gate.open()
    assert (await answer)[0].title == "Strengthen to Release"


async def test_a_save_goes_before_another_file_and_both_finish(editor, folder, gate):
    editor.configure(workers=1)
    first, second = folder / "first.rs", folder / "second.rs"
    await editor.check(first, SAFE_FILL)
    await editor.check(second, SAFE_FILL)
    gate.close()
    editor.save(first, RACY_FILL)
    await gate.holds()
    gate.close(after_one_more=True)
    editor.save(second, RACY_FILL)
    await editor.until(lambda: editor.diagnostics(second))
    assert editor.diagnostics(first) == []
    gate.open()
    await editor.settle()
    assert editor.diagnostics(first) != []


async def test_a_worker_killed_during_a_check(editor, path, gate):
    await editor.check(path, SAFE_FILL)
    gate.close()
    editor.save(path, "\n" + SAFE_FILL)
    compiler = await gate.holds()
    worker = compiler.parent()
    orphans = worker.children(recursive=True)
    worker.kill()
    await assert_unknown(editor, path, "ended by a signal")
    assert any("ended by a signal" in message for message in editor.messages())
    await eventually(lambda: all(map(has_ended, orphans)))
    gate.open()
    await assert_next_save_works(editor, path)


async def test_a_compiler_killed_during_a_check(editor, path, gate):
    await editor.check(path, SAFE_FILL)
    gate.close()
    editor.save(path, "\n" + SAFE_FILL)
    compiler = await gate.holds()
    compiler.kill()
    gate.open()
    await assert_unknown(editor, path, "rustc")
    await assert_next_save_works(editor, path)


@pytest.mark.parametrize("victims", [workers, provers])
async def test_processes_killed_while_idle_are_replaced(editor, path, victims):
    editor.configure(cache=False)
    await editor.check(path, SAFE_FILL)
    killed = victims(editor)
    assert killed
    for process in killed:
        process.kill()
    await eventually(lambda: all(map(has_ended, killed)))
    await assert_next_save_works(editor, path)


async def test_a_stuck_worker_is_replaced_on_the_next_save(editor, path, gate):
    await editor.check(path, SAFE_FILL)
    gate.close()
    editor.save(path, "\n" + SAFE_FILL)
    worker = await gate.holds_worker()
    worker.suspend()
    gate.open()
    await assert_next_save_works(editor, path)
    assert has_ended(worker)


async def test_a_worker_that_hangs_after_a_violation_is_stopped_and_the_violation_stands(editor, path, gate):
    editor.configure(timeLimit=1, cache=False)
    await editor.check(path, SAFE_FILL)
    gate.close(after_one_more=True)
    editor.save(path, RACY)
    worker = await gate.holds_worker()
    worker.suspend()
    gate.open()
    await editor.settle()
    assert has_ended(worker)
    assert [each.code for each in editor.diagnostics(path)] == ["weak-ordering"]
    editor.configure()
    await assert_next_save_works(editor, path)


async def test_a_kernel_that_ignores_the_time_limit_costs_only_itself(tmp_path):
    path, environment = tmp_path / "kernel.rs", faulty_workers(tmp_path)
    async with start_editor([tmp_path], settings={"timeLimit": 2}, environment=environment) as editor:
        stuck, race = await editor.check(path, HEADER + fill(name="spins") + fill("i / 2"))
        assert (stuck.code, race.code) == ("not-checked", "data-race")
        assert "the time limit of 2 s" in stuck.message


async def test_a_worker_does_not_grow_with_each_save(editor, path):
    chain = "x.iter().zip(x).map(|(a, b)| a * b).filter(|v| v % 3 == 0).enumerate().map(|(_, v)| v).sum()"
    helpers = "".join(f"pub fn helper{n}(x: &[u32]) -> u32 {{ {chain} }}\n" for n in range(150))
    editor.configure(workers=1)
    sizes = []
    for save in range(7):
        await editor.check(path, HEADER + fill(f"i + {save}") + helpers)
        sizes.append(workers(editor)[0].memory_info().rss >> 20)
    assert sizes[-1] - sizes[2] < 60, sizes


async def test_without_coq_nothing_is_confirmed_or_proved(tmp_path):
    path, settings = tmp_path / "kernel.rs", {"coqPath": str(tmp_path / "coqtop"), "cache": False}
    async with start_editor([tmp_path], "visual-studio-code", settings) as editor:
        [diagnostic] = await editor.check(path, RACY_FILL)
        assert not diagnostic.data["confirmed"]
        await editor.check(path, SAFE_FILL)
        [verdict] = await editor.verdicts(path)
        assert verdict.startswith("Passed by the solver")
        [missing] = editor.missing_tools
        assert "install" in missing.command


async def test_without_rustc_the_file_is_not_checked(tmp_path):
    async with start_editor([tmp_path], environment={"CUQ_RUSTC": str(tmp_path / "rustc")}) as editor:
        [diagnostic] = await editor.check(tmp_path / "kernel.rs", SAFE_FILL)
        assert diagnostic.code == "not-checked"
        [message] = editor.messages()
        assert "rustc" in message


@pytest.mark.parametrize("ending", ["shutdown", "editor-killed", "server-killed"])
async def test_no_process_outlives_the_editor(tmp_path, gate, ending):
    async with start_editor([tmp_path], environment={"CUQ_RUSTC": str(gate.program)}) as editor:
        await editor.check(tmp_path / "kernel.rs", SAFE_FILL)
        gate.close()
        editor.save(tmp_path / "kernel.rs", RACY_FILL)
        compiler = await gate.holds()
        processes = editor.processes()
        assert compiler in processes
        server = editor.client._server
        if ending != "shutdown":
            (server.kill if ending == "server-killed" else server.stdin.close)()
            await server.wait()
    await eventually(lambda: all(map(has_ended, processes)))


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts for each thread")
async def test_an_idle_server_never_wakes(editor, path):
    """It counts context switches, so a busy machine cannot make it fail."""

    def switches():
        threads = (psutil.Process(thread.id) for each in editor.processes() for thread in each.threads())
        return [sum(thread.num_ctx_switches()) for thread in threads]

    await editor.check(path, SAFE_FILL)
    async with asyncio.timeout(PATIENCE):
        before = None
        while before != (before := switches()):
            await asyncio.sleep(1.5)
    assert not editor.status.busy
