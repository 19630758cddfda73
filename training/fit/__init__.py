"""The training loop, and what it draws on."""
