"""Authentication and authorisation: tokens, roles, scopes and the files that list accounts."""
