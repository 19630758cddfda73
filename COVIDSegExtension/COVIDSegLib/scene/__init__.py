"""The scene layer: MRML nodes, and no Qt."""
