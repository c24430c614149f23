"""Read the settings of notetree, of Knowtation and of the vault's editor."""
