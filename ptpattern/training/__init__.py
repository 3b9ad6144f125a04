"""Training through one Lightning module. Lightning takes seconds to import, so only `Routine.train_now` does."""
