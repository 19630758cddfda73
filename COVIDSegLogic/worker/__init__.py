"""The process that holds torch, and the means to talk to it."""
