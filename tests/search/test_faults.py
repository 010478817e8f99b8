from cuq_lsp.base.budget import Budget
from cuq_lsp.kernel.expr import Var
from cuq_lsp.kernel.program import Thread
from cuq_lsp.kernel.stmt import Assert, Because
from cuq_lsp.kernel.walk import statements
from cuq_lsp.search.find import find_fault
from cuq_lsp.search.outcome import Effort
from tests.support.build import GID, add, assign, kernel, loop_while, lt, mul, ne


def test_a_fault_in_the_last_lap_of_the_last_thread_is_found():
    lap, total = Var(1), Var(2)
    index = add(mul(GID, 1000), total)
    checked = Assert(0, ne(index, 1024 * 256 * 1000 - 1), Because.BOUNDS, index)
    steps = assign(total, add(total, 1)), assign(lap, add(lap, 2))
    subject = kernel(loop_while(lt(lap, 2000), checked, *steps), block=256, grid=1024)
    sites = [stmt.site for stmt in statements(subject.body) if isinstance(stmt, Assert)]
    witness = find_fault(subject, sites, Budget(), Effort.THOROUGH)
    assert witness.events[-1].thread == Thread(1023, 255)
