"""Read and clean the interactions."""
