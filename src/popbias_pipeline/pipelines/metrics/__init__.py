"""Score lists and models."""
