"""The database, SQLite or PostgreSQL: its tables, and how each of them is read and written."""
