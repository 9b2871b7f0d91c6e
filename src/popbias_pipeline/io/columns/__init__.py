"""From a grid of cells to columns by role, with the account of how."""
