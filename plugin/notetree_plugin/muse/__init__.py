"""Muse: a reader of its repositories, the `knowtation` domain, and a launcher that guards it."""
