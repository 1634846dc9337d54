"""Turns the app's calls into events and holds them in memory. Nothing here does I/O."""
