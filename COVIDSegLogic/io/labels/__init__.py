"""The one reader of labels: which files hold them, what is in those, and where it lies on the scan."""
