"""HTML pages, rendered on our side with nothing loaded from outside."""
