"""The server's index of a vault and the lists, searches, link queries and citations built on it."""
