"""Cross-validation, ablations, and their report."""
