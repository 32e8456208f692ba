"""Stop, pressed during an import in a real kernel, costs nothing but running the cell again."""

import ast
import sys

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from workbench.course import edition

#: Presses Stop in the middle of an import, once `countdown` more modules have been looked for.
FINGER = """
import signal, sys

class Finger:
    countdown = 0

    def find_spec(self, *_):
        self.countdown -= 1
        if self.countdown == 0:
            signal.raise_signal(signal.SIGINT)

sys.meta_path.insert(0, finger := Finger())
"""
USE_THE_LIBRARIES = """
plt.plot([0, 1])
plt.show()
assert sp.diff(sp.Symbol("x") ** 2) == 2 * sp.Symbol("x")
assert wb.check(wb.Generator(0, backend="numpy").uniform(size=1000), stats.uniform()).passed
assert wb.backends.survey()
"""
PRESSES_STOP_TWICE = """
import signal
signal.raise_signal(signal.SIGINT)
signal.raise_signal(signal.SIGINT)
"""


@pytest.fixture
def run(tmp_path):
    """Runs a cell in a new kernel, and returns its error as text, which is empty if it had none."""
    sockets = {} if sys.platform == "win32" else {"transport": "ipc", "ip": str(tmp_path / "k")}
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **sockets)
    manager.start_kernel(cwd=str(tmp_path))
    client = manager.client()
    client.start_channels()
    client.wait_for_ready()

    def run(source):
        reply = client.execute_interactive(
            source, timeout=180, stop_on_error=False, output_hook=lambda message: None
        )["content"]
        return "" if reply["status"] == "ok" else f"{reply['ename']}: {reply['evalue']}"

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def import_cell(lesson):
    cells = nbformat.read(lesson, as_version=4).cells
    return next(cell.source for cell in cells if cell.cell_type == "code")


@pytest.mark.slow
@pytest.mark.parametrize("modules", [30, 300])
def test_a_lesson_survives_a_stop_in_each_of_its_libraries(run, modules):
    assert run(FINGER) == ""
    cell = f"finger.countdown = {modules}\n{import_cell(edition.numbered_lesson(10))}"
    stops = 0
    while (error := run(cell)) and stops < 20:
        assert error == "KeyboardInterrupt: "
        stops += 1
    assert 2 <= stops < 20
    assert run(f"finger.countdown = 0\n{USE_THE_LIBRARIES}") == ""


@pytest.mark.parametrize("lesson", edition.lessons(), ids=lambda path: path.stem)
def test_a_lesson_imports_the_course_before_all_else(lesson):
    assert ast.parse(import_cell(lesson)).body[0].module == "workbench.course"


@pytest.mark.slow
def test_in_a_later_cell_stop_waits_for_an_import_but_not_for_ever(run, tmp_path):
    for name in ("slow_library", "endless_library"):
        (tmp_path / f"{name}.py").write_text(PRESSES_STOP_TWICE)
    assert (
        run("import signal, workbench\nassert signal.getsignal(2) is signal.default_int_handler")
        == ""
    )
    assert run("import workbench.course, signal, sys\nwent_on = False") == ""

    assert run("import slow_library\nwent_on = True") == "KeyboardInterrupt: "
    assert run("assert 'slow_library' in sys.modules and not went_on") == ""

    assert run("signal.raise_signal(signal.SIGINT)\nwent_on = True") == "KeyboardInterrupt: "
    assert run("assert not went_on and sys.getprofile() is None") == ""

    assert run("workbench.plumbing.stop_button.PATIENCE_SECONDS = 0") == ""
    assert "restart the kernel" in run("import endless_library")
