"""Data sets, recipes, the training loop and scoring.

Modules here import each other relatively: an installation puts this package inside COVIDSegLogic.
"""
