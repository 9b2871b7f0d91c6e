"""Re-rank a model's candidates."""
