"""The kernels on processors other than this one: run where that is possible, or else compiled."""

import platform
import re

import llvmlite.binding as llvm
import pytest

from support import run_python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="it starts from x86-64 code"),
]
NAMES = ["bits", "normal float32", "dropout float16", "categorical float32"]


@pytest.mark.parametrize("left_out", [r"\+(avx512\w*)", r"\+(avx\w*|f16c|fma|vaes|vpclmulqdq)"])
def test_narrower_vectors_give_the_same_bits(tmp_path, left_out):
    """The other tests use this processor's widest."""
    features = re.sub(left_out, r"-\1", llvm.get_host_cpu_features().flatten())
    code = f"""
        from workbench import golden
        print(all(golden.fingerprint(n, wb.Generator) == golden.HASHES[n] for n in {NAMES}))
    """
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path), **settings).strip() == "True"


@pytest.fixture(scope="module")
def normal_kernel(tmp_path_factory):
    """Its LLVM code, before any vectorising."""
    code = """
        from workbench.backends.numba.engine.compile import _compile_variant, as_step
        from workbench.backends.numba.engine.words import encode
        from workbench.backends.numba.normal import NORMALS
        from workbench.backends.protocol import Stream
        kernel = _compile_variant(as_step(NORMALS[np.uint32]).py_func, "", _nrt=False)
        kernel(encode(Stream(0, 0)), 0, np.empty(9, np.float32), 0.0, 1.0)
        print(kernel.inspect_llvm(kernel.signatures[0]))
    """
    cache = str(tmp_path_factory.mktemp("cache"))
    return run_python(code, NUMBA_CACHE_DIR=cache, NUMBA_OPT="1", NUMBA_LOOP_VECTORIZE="0")


def assembly(code, triple, cpu):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module = llvm.parse_assembly(code)
    module.triple, module.data_layout = triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)


@pytest.mark.parametrize("cpu", ["cortex-a72", "neoverse-n1", "apple-m1"])
def test_arm_gets_vectors_and_no_fused_multiply_add(normal_kernel, cpu):
    fused = r"\bf(n?m(la|ls|add|sub))\b"
    text = assembly(normal_kernel, "aarch64-unknown-linux-gnu", cpu)
    for instruction in (r"umull2?\s+v\d+\.2d", r"fmul\s+v\d+\.4s", r"fsqrt\s+v\d+\.4s"):
        assert re.search(instruction, text)
    assert not re.search(fused, text)
    careless = re.sub(r"= (fmul|fadd) ", r"= \1 contract ", normal_kernel)
    assert re.search(fused, assembly(careless, "aarch64-unknown-linux-gnu", cpu))


@pytest.mark.parametrize("cpu", ["skylake-avx512", "znver4"])
def test_avx512_gets_its_full_width(normal_kernel, cpu):
    text = assembly(normal_kernel, "x86_64-unknown-linux-gnu", cpu)
    assert re.search(r"vpmuludq.*%zmm", text)
    assert not re.search(r"vfn?m(add|sub)", text)
