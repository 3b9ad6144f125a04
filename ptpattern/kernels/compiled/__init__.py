"""The kernels' compiled forms, for a CPU. Only `kernels.dispatch` imports them, as that loads Numba.

A "vector" here is a few numbers in SIMD registers, and a "lane" is one of them (`vectors.py`). A "tile" is four rows by
one vector of a matrix product (`products.py`). A "span" is the range of items that a thread takes at once
(`threads.py`). The "lattice" is the grid of 16-bit integers that rows are rounded to (`quantization.py`).
"""
