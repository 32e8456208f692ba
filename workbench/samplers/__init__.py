"""What each sampler means, once for all backends: its checks, shapes and dtypes.

A sampler checks everything and allocates its output before it asks for a stream, so a refused
call leaves the generator and `out` as they were. On a GPU it ends with `outputs.hand_back`.
"""
