"""The folds of a validation, from the user's options.

The rows are dealt out by `data/splitter.py`, which also serves the splits within a fit.
"""
