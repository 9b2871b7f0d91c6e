"""Choose a cell's `auto` parts on validation."""
