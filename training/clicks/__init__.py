"""Train and try out the click network."""
