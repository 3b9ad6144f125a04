"""The figures of some predictions, with their intervals and paired tests."""
