"""What every layer uses: settings, ids, blocks, logs and workers."""
