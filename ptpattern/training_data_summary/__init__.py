"""What a model remembers of its training rows, to explain predictions and to detect unusual rows."""
