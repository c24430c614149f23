"""Store which access tokens are revoked. Every request checks, so a revocation applies at once."""

import sqlalchemy as sa
import structlog

from notetree_bridge.auth.tokens import Claims
from notetree_bridge.clock import now_ms
from notetree_bridge.store.database import Database
from notetree_bridge.store.schema import revocations


class Revocations:
    """The stored list of revoked tokens, and of accounts whose earlier tokens are all revoked."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def revoke_token(self, claims: Claims) -> None:
        """Revoke the one token that has these `claims`."""
        self._revoke(f"token:{claims.fingerprint}")

    def revoke_account(self, sub: str) -> None:
        """Revoke every token issued to the account `sub` until now. Later tokens will work."""
        self._revoke(f"sub:{sub}")

    def is_revoked(self, claims: Claims) -> bool:
        """Return whether the token with these `claims` was revoked, alone or with its account."""
        subjects = (token := f"token:{claims.fingerprint}", f"sub:{claims.sub}")
        with self._database.reading() as connection:
            found = connection.execute(
                sa.select(revocations).where(revocations.c.subject.in_(subjects))
            )
            return any(subject == token or claims.issued_ms <= at for subject, at in found.all())

    def since(self, after_ms: int) -> dict[str, int]:
        """Map each `token:FINGERPRINT` or `sub:ACCOUNT` revoked after `after_ms` to its time."""
        with self._database.reading() as connection:
            rows = connection.execute(revocations.select().where(revocations.c.at_ms > after_ms))
            return {row.subject: row.at_ms for row in rows}

    def _revoke(self, subject: str) -> None:
        """Store and log that `subject`, a `token:FINGERPRINT` or `sub:ACCOUNT`, is revoked now."""
        with self._database.writing() as connection:
            connection.execute(revocations.delete().where(revocations.c.subject == subject))
            connection.execute(revocations.insert(), {"subject": subject, "at_ms": now_ms()})
        log_revocation(subject)


def log_revocation(subject: str) -> None:
    """Write a line to the server's log that the token or account `subject` was revoked."""
    structlog.get_logger().info("revoked", subject=subject)
