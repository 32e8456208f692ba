"""Layer 1: CuPy's own compile path builds every kernel, and the PTX keeps to IEEE arithmetic.

The host emulator sees neither fused multiply-add nor flushed subnormals, so they are caught here.
"""

import re
from unittest import mock

import pytest

from workbench.backends.cupy import sources

from support import skip_outside_ci

INEXACT = re.compile(r"\b(?:fma|mad)\.\S*f(?:16|32|64)|\S+\.(?:ftz|approx|full)\b\S*")
# Without a rounding mode, the assembler is free to fuse these later.
FUSABLE = re.compile(r"\s(?:add|sub|mul)\.f(?:32|64)")


class Compiled(Exception):
    """Stops CuPy before it loads the result, which would need a driver."""


@pytest.fixture
def compile_as_cupy_does(installed_cupy, monkeypatch):
    compiler = installed_cupy.cuda.compiler
    try:
        compiler._get_nvrtc_version()
    except (RuntimeError, OSError, ImportError) as error:
        skip_outside_ci(f"NVRTC cannot be loaded: {error}")
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "1")
    monkeypatch.setattr(compiler, "_preprocess", lambda *_: "")  # it only keys the cache
    real_compile = compiler._NVRTCProgram.compile

    def stop_after_compiling(program, options, log_stream=None):
        cubin, names = real_compile(program, options)
        log = compiler.nvrtc.getProgramLog(program.ptr)
        raise Compiled(options, cubin, compiler.nvrtc.getPTX(program.ptr).decode(), names, log)

    def run(code, options=sources.OPTIONS, names=(), arch="90"):
        with (
            mock.patch.object(compiler._NVRTCProgram, "compile", stop_after_compiling),
            mock.patch.object(
                compiler,
                "_get_arch_for_options_for_nvrtc",
                return_value=(f"-arch=sm_{arch}", "cubin"),
            ),
            pytest.raises(Compiled) as stopped,
        ):
            # This is the call that RawModule makes.
            installed_cupy._core.core.compile_with_cache(
                code, options, arch=arch, prepend_cupy_headers=False, name_expressions=names or None
            )
        return stopped.value.args

    return run


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["75", "90"])
@pytest.mark.parametrize("file", sorted(path.name for path in sources.FOLDER.glob("*.cu")))
def test_every_kernel_compiles_to_exact_arithmetic(compile_as_cupy_does, file, arch):
    kernels = [kernel for kernel, own in sources.KERNELS.items() if own == file]
    templates = tuple(kernel for kernel in kernels if "<" in kernel)
    code = sources.source(file)
    options, cubin, ptx, names, log = compile_as_cupy_does(code, names=templates, arch=arch)

    assert code.isascii()  # CuPy writes it to a file in the system's encoding
    assert {"-ftz=true", "--fmad=false"} <= set(options)
    assert cubin.startswith(b"\x7fELF")
    assert "warning" not in log
    assert set(re.findall(r"\.entry (\w+)", ptx)) == {(names or {}).get(k, k) for k in kernels}
    assert INEXACT.findall(ptx) + FUSABLE.findall(ptx) == []


@pytest.mark.parametrize(
    ("statement", "options", "found"),
    [
        ("f[0] = f[1] * f[2]", sources.OPTIONS, "mul.rn.ftz.f32"),
        ("d[0] = f[0]", sources.OPTIONS, "cvt.ftz.f64.f32"),
        ("f[0] = __sinf(f[1])", sources.OPTIONS, "sin.approx.ftz.f32"),
        ("d[0] = d[1] * d[2] + d[3]", (), "fma.rn.f64"),
    ],
)
def test_the_scan_finds_the_traps(compile_as_cupy_does, statement, options, found):
    code = f'extern "C" __global__ void trap(float* f, double* d) {{ {statement}; }}'
    assert found in INEXACT.findall(compile_as_cupy_does(code, options)[2])


@pytest.mark.parametrize("real", sources.C_TYPES.values())
def test_plain_dropout_moves_16_bytes_at_a_time(compile_as_cupy_does, real):
    ptx = compile_as_cupy_does(sources.source("dropout.cu"), names=(f"dropout<{real}, true>",))[2]
    for access in ("ld", "st"):
        assert re.search(rf"{access}\.global\.(v4\.[a-z]32|v2\.[a-z]64)", ptx)
