"""Mine training examples."""
