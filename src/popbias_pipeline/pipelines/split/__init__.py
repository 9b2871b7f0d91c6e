"""Hold out the latest interactions."""
