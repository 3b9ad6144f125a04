"""The kernels' compiled forms, for a CPU. Only `kernels.dispatch` imports them, as that loads Numba."""
