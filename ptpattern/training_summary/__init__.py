"""What a model remembers of its training rows, to explain an answer and to tell unusual rows."""
