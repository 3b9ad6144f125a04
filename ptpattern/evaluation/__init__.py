"""How good a classifier is, which order it should have, and which classifier to use."""
