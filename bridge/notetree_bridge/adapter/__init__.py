"""The other end of the lookup: name the commit that holds an approval, and make it if none does."""
