"""The built-in search engine."""
