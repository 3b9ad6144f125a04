"""The numerical work, on tensors. `dispatch` sends large jobs on a CPU to the compiled forms in `compiled/`.

Shapes: N rows, Q queries, D features, C classes, K components or neighbours.
"""
