"""Find what is wrong in a note, a mind map or a graph."""
