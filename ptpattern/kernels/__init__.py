"""Pure tensor functions. Shapes: N rows, Q queries, D features, C classes, K components or neighbours."""
