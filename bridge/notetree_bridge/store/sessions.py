"""Store the sessions of signed-in browsers. Every request checks, so all replicas agree at once.

A session is stored under a hash of its cookie, made with the key that signed its token. So the
database holds nothing to sign in with, and a session ends when that key is retired.
"""

import secrets

import sqlalchemy as sa

from notetree_bridge.auth.rights import Role
from notetree_bridge.auth.tokens import Claims, keyed, unauthorized
from notetree_bridge.clock import DAY_MS, now_ms
from notetree_bridge.store.database import Database
from notetree_bridge.store.saved_settings import SavedSettings
from notetree_bridge.store.schema import sessions

_LONGEST_MS = 7 * DAY_MS


class Sessions:
    """Starts, checks and ends the sessions of signed-in browsers, each known by its cookie."""

    def __init__(self, database: Database, keys: tuple[str, ...]) -> None:
        self._database, self._keys = database, keys
        store = SavedSettings(database).get("store")
        assert store, "a migration gives each store its id"
        # A browser shares cookies among all ports of a host. With the store's id in the name,
        # replicas share a session, and other servers on the host leave it alone.
        self.cookie_name = f"notetree_session_{store['id']}"

    def start(self, claims: Claims, *, is_link: bool = False) -> str:
        """Start a session with a token's `claims`, and return the value of its cookie.

        With `is_link` the token is a one-time sign-in link, and a second use raises a 401.
        """
        cookie, now = secrets.token_urlsafe(32), now_ms()
        sets = {"scopes": claims.scopes, "vaults": claims.vaults}
        row = {
            "id": _id(claims.key, cookie),
            "expires_ms": min(claims.expires_ms or now + _LONGEST_MS, now + _LONGEST_MS),
            "link": claims.fingerprint if is_link else None,
            "claims": {
                **{
                    name: getattr(claims, name)
                    for name in ("sub", "role", "issued_ms", "fingerprint")
                },
                **{name: None if names is None else sorted(names) for name, names in sets.items()},
            },
        }
        try:
            with self._database.writing() as connection:
                # An ended session stays for a day, so that its link cannot be used again.
                connection.execute(sessions.delete().where(sessions.c.expires_ms < now - DAY_MS))
                connection.execute(sessions.insert(), row)
        except sa.exc.IntegrityError:
            raise unauthorized("that link was used before") from None
        return cookie

    def claims(self, cookie: str) -> Claims:
        """Return the claims with which the session of `cookie` was started, or raise a 401 if none.

        This does not check whether they have been revoked since.
        """
        keys = {_id(key, cookie): key for key in self._keys}
        query = sessions.select().where(sessions.c.id.in_(keys), sessions.c.expires_ms > now_ms())
        with self._database.reading() as connection:
            if (row := connection.execute(query).first()) is None:
                raise unauthorized("sign in first")
        stored = row.claims | {"role": Role(row.claims["role"])}
        for name in ("scopes", "vaults"):
            stored[name] = None if stored[name] is None else frozenset(stored[name])
        return Claims(**stored, expires_ms=row.expires_ms, key=keys[row.id])

    def end(self, cookie: str) -> None:
        """End the session of `cookie`, by marking it as expired."""
        is_this_session = sessions.c.id.in_([_id(key, cookie) for key in self._keys])
        with self._database.writing() as connection:
            # Well before now, as another replica's clock may be behind.
            ended = now_ms() - DAY_MS // 2
            connection.execute(sessions.update().where(is_this_session).values(expires_ms=ended))


def _id(key: str, cookie: str) -> str:
    """Return the id under which a session is stored: a hash of `cookie`, keyed with `key`."""
    return keyed(key, f"session {cookie}")
