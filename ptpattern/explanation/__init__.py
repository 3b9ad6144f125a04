"""Why a model answers as it does: its weights, its scorecard, and each column's contribution to a row."""
