"""The search for the fairest cell within a budget of accuracy."""
