"""The steps and the model as one, and the encoded table that they are fitted to."""
