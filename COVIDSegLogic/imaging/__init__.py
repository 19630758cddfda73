"""Voxels with their place in the patient, and what can be told from a CT alone."""
