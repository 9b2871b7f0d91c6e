"""What every layer uses: settings, blocks, logs, files and workers."""
