"""Tokens that no longer count. Every request asks, so a revocation holds at once."""

import sqlalchemy as sa
import structlog

from notetree_bridge.auth.tokens import Claims
from notetree_bridge.clock import now_ms
from notetree_bridge.store.database import Database
from notetree_bridge.store.schema import revocations


class Revocations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def revoke_token(self, claims: Claims) -> None:
        self._revoke(f"token:{claims.fingerprint}")

    def revoke_account(self, sub: str) -> None:
        """Its tokens until now. One that is minted later works."""
        self._revoke(f"sub:{sub}")

    def is_revoked(self, claims: Claims) -> bool:
        subjects = (token := f"token:{claims.fingerprint}", f"sub:{claims.sub}")
        with self._database.reading() as connection:
            found = connection.execute(
                sa.select(revocations).where(revocations.c.subject.in_(subjects))
            )
            return any(subject == token or claims.issued_ms <= at for subject, at in found.all())

    def since(self, after_ms: int) -> dict[str, int]:
        """Each `token:FINGERPRINT` or `sub:ACCOUNT` that was revoked later, and when."""
        with self._database.reading() as connection:
            rows = connection.execute(revocations.select().where(revocations.c.at_ms > after_ms))
            return {row.subject: row.at_ms for row in rows}

    def _revoke(self, subject: str) -> None:
        with self._database.writing() as connection:
            connection.execute(revocations.delete().where(revocations.c.subject == subject))
            connection.execute(revocations.insert(), {"subject": subject, "at_ms": now_ms()})
        log_revocation(subject)


def log_revocation(subject: str) -> None:
    structlog.get_logger().info("revoked", subject=subject)
