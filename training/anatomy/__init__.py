"""Training of the two 3D networks: the anatomy pass and the lobes."""
