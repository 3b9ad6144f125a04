"""The steps and the model as one, and how they are fitted to all rows or to each fold."""
