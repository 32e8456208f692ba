"""What each sampler means, once for all backends: its checks, its shapes and its dtypes.

A backend's kernels only compute, and never refuse anything. Everything else about a call is here,
in the same four steps for every sampler:

1. Read the arguments, refuse bad ones by name and value, and allocate the result.
2. Take the generator's next `Stream`, by calling the `next_stream` that was passed in.
3. Call the backend's kernel.
4. End with `device.hand_back`, after which the caller's arrays are the caller's again.

Nothing is refused after step 1. So a refused call takes no call number, and leaves `out` as it was.

Start with elementwise.py, which is these steps for most samplers, and continuous.py, which uses it.
fast_path.py joins the samplers to the `Generator`, and has a shorter way for small calls.
numpy_spellings.py and signposts.py give the `Generator` its answers to NumPy's names.
"""
