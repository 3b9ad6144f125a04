"""Results for people: a summary on the terminal, plots, and an HTML page."""
