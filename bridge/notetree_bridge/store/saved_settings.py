"""Store the settings that admins change through the API, so that every replica sees them."""

import sqlalchemy as sa

from notetree_bridge.store.database import Database
from notetree_bridge.store.schema import settings


class SavedSettings:
    """The server settings that are kept in the database, each a small dict under a name."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> dict[str, str] | None:
        """Return the setting called `name`, or None if it was never saved."""
        with self._database.reading() as connection:
            query = sa.select(settings.c.value).where(settings.c.name == name)
            return connection.execute(query).scalar()

    def save(self, name: str, value: dict[str, str]) -> None:
        """Store `value` as the setting called `name`, replacing any earlier value."""
        with self._database.writing() as connection:
            connection.execute(settings.delete().where(settings.c.name == name))
            connection.execute(settings.insert(), {"name": name, "value": value})
