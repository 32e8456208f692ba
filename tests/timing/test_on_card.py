"""The timings' checks of large outputs, through the real CuPy."""

import pytest

from workbench import timing
from workbench.timing import contenders
from workbench.timing.verify import fault_on_card

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", ["dropout-half-zeros", "categorical-logits", "multinomial"])
def test_a_right_output_passes_and_a_halved_one_does_not(cupy, name):
    work, library = timing.WORKS[name], contenders.backend("cupy")
    job = work.job(2**21)
    call = library.ways(name, job)[""]
    assert fault_on_card(work, job, call) is None
    assert fault_on_card(work, job, lambda: call() // 2)
