"""Where settings are loaded. Each is declared beside the code that it governs."""
