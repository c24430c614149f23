"""Read the settings of notetree, of Knowtation, of Muse and of the vault's editor."""
