"""Read another system's split and lists from the catalog."""
