"""The store of runs: their manifests, and the removal of old ones."""
