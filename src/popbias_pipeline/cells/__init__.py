"""A cell, and the plan of a run's cells and seeds."""
