"""`notetree sync`: commit, fetch, merge and push, with nobody watching."""
