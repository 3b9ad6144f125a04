"""Judging a classifier on rows that it has not seen: its score, any leak, doubtful labels and important columns."""
