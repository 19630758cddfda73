"""Refining a draft, signing it off and keeping it, with no need of Slicer or torch."""
