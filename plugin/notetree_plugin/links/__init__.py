"""Follow the links of a vault, check them, and repair them."""
