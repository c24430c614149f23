"""The engine that matches and compares trees. It names no format."""
