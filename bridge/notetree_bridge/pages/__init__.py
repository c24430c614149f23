"""The HTML pages: Jinja templates and the data that they show. No page loads outside resources."""
