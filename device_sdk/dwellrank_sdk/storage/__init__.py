"""The device's SQLite file, and the background thread that writes to it."""
