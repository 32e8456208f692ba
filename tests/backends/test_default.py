"""The default backend, each time in an interpreter of its own."""

import pytest

import workbench as wb

from support import run_python

WITHOUT_NUMBA = "import sys; sys.modules['numba'] = None\n"


def run(code, backend="", **options):
    return run_python(code, WORKBENCH_BACKEND=backend, **options)


def test_small_calls_do_not_even_import_numba():
    code = """
        import copy, sys
        from workbench import golden
        from workbench.backends import automatic
        automatic.PATIENCE = 1e9  # whatever this machine's speed
        for name, known in golden.HASHES.items():  # the tokens' calls name their backend
            assert "tokens" in name or golden.fingerprint(name, wb.Generator) == known
        rng, layer = copy.copy(wb.Generator(0)).spawn(1)[0], copy.copy(wb.Dropout())
        layer.load_state_dict(layer.state_dict())
        layer.backward(layer(rng.normal(size=9)))
        wb.Mask([True], 0.5).apply([1.0]), wb.sample_tokens([1.0, 2.0], 0, 0)
        print(rng.backend, "numba" in sys.modules)
    """
    assert run(code).split() == ["numba", "False"]


@pytest.mark.parametrize("work", ["rng.bits(2**22)", "while not rng._prepared: rng.bits(9)"])
def test_numba_takes_over_with_the_same_bits(work):
    code = f"""
        import sys
        rng = wb.Generator(0)
        {work}
        twin = wb.Generator.from_state(rng.state, backend="numpy")
        print("numba" in sys.modules, (rng.bits(9999) == twin.bits(9999)).all())
    """
    assert run(code).split() == ["True", "True"]


def test_without_numba_the_default_says_so_once_and_its_name_is_refused():
    calls = "print(*(wb.Generator(0).backend for _ in 'ab'), wb.Generator(0).bits(2**22)[0])"
    output = run(WITHOUT_NUMBA + calls, PYTHONWARNINGS="always")
    assert output.startswith("numpy numpy 1713891541")
    assert output.count("pip install numba") == 1
    output = run(WITHOUT_NUMBA + "wb.Generator(backend='numba')", check=False)
    assert "BackendUnavailableError: the numba backend is unavailable" in output


def test_the_variable_chooses_and_an_argument_overrules_it(monkeypatch):
    monkeypatch.setenv("WORKBENCH_BACKEND", "numpy")
    assert wb.Generator().backend == wb.Dropout().backend == "numpy"
    assert wb.Generator(backend="numba").backend == "numba"
    monkeypatch.setenv("WORKBENCH_BACKEND", "fast")
    with pytest.raises(ValueError, match=r"WORKBENCH_BACKEND must be one of .* but is 'fast'"):
        wb.Generator()
