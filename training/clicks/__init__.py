"""The click network's training, and the simulated reader that it learns from."""
