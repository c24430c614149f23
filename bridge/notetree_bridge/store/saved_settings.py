"""What admins have set through the API. Every replica sees it, wherever it was started."""

import sqlalchemy as sa

from notetree_bridge.store.database import Database
from notetree_bridge.store.schema import settings


class SavedSettings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> dict[str, str] | None:
        with self._database.reading() as connection:
            query = sa.select(settings.c.value).where(settings.c.name == name)
            return connection.execute(query).scalar()

    def save(self, name: str, value: dict[str, str]) -> None:
        with self._database.writing() as connection:
            connection.execute(settings.delete().where(settings.c.name == name))
            connection.execute(settings.insert(), {"name": name, "value": value})
