"""Proposals and all that goes with them, in SQLite or PostgreSQL."""
