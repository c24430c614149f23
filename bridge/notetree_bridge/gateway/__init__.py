"""The stateless gateway in front of a canister-style store."""
