"""The numerical work, on tensors.

A kernel's "tensor form" is written here, in PyTorch. Some also have a "compiled form", in Numba, under `compiled/`, to
which `dispatch.py` sends large jobs on a CPU.

Shapes: N rows, Q queries, D features, C classes, K components or neighbours.
"""
