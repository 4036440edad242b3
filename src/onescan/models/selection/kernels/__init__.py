"""The Numba kernels. They allocate nothing: callers bring every array. Start at `state.py`."""
