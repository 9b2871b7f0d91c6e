"""How good and how fair lists are, and how sure we can be of it."""
