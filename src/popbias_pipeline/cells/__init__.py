"""A cell, its settings, and serving it."""
