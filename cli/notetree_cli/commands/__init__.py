"""The commands of `notetree`. `app.py` imports only the module of the command that runs."""
