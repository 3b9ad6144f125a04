"""Pattern classification in PyTorch."""
