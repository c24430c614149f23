"""The server's database, in SQLite or PostgreSQL: proposals, events, sessions and settings."""
