"""Scans, labels and results on disk."""
