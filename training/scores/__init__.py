"""Scoring models and label files."""
