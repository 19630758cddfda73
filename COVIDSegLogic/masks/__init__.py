"""Segments, labels and the drafts that they are drawn from."""
