"""What each sampler means, once for all backends: its checks, shapes and dtypes.

A sampler checks everything and allocates its output before it asks for a stream, so a refused
call leaves the generator and `out` as they were. It ends with `device.hand_back`.
"""
