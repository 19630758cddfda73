"""Models as they are stored: cards, the catalogue and the networks."""
