"""Count each item's users."""
