"""The settings of the servers, and their data folder."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from limits import parse
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from notetree.errors import SettingsError
from notetree.text.encoding import BOM
from notetree_plugin.disk.files import read_error, write_error
from notetree_plugin.settings.local import VAULT_SIGNS, data_folder

SECRET_FILE, PREVIOUS_SECRET_FILE = "jwt_secret", "jwt_secret.previous"
_NO_SECRET = SecretStr("")


class ServerSettings(BaseSettings):
    """The settings of the servers. Each field is read from the environment variable of its name.

    `config/server.example.env` explains them.
    """

    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True)

    notetree_data_dir: Path = Field(default_factory=data_folder)
    notetree_database_url: SecretStr = _NO_SECRET
    notetree_lineage_wait_ms: int = Field(default=300, ge=0, le=60_000)
    notetree_max_body_bytes: int = Field(default=16 * 1024 * 1024, ge=1024)
    notetree_rate_limit: str = "30000/minute"
    notetree_mcp_allowed_hosts: str = ""
    hub_jwt_secret: SecretStr = _NO_SECRET
    hub_jwt_secret_previous: SecretStr = _NO_SECRET
    hub_admin_user_ids: str = ""
    hub_evaluator_may_approve: bool = False
    session_secret: SecretStr = _NO_SECRET
    session_secret_previous: SecretStr = _NO_SECRET
    canister_auth_secret: SecretStr = _NO_SECRET
    bridge_url: str = ""
    knowtation_hub_token: SecretStr = _NO_SECRET
    knowtation_hub_vault_id: str = "default"

    @field_validator("notetree_rate_limit")
    @classmethod
    def _is_rate(cls, text: str) -> str:
        """Return `text` if it is a rate such as `100/minute`, and raise `ValueError` if not."""
        parse(text)
        return text

    @field_validator("hub_evaluator_may_approve", mode="before")
    @classmethod
    def _trimmed(cls, given: object) -> object:
        """Strip the whitespace around a boolean setting, and read a blank one as False."""
        if isinstance(given, str):
            return given.strip() or False
        return given

    @field_validator(
        "hub_jwt_secret", "hub_jwt_secret_previous", "session_secret", "session_secret_previous"
    )
    @classmethod
    def _blank_as_unset(cls, key: SecretStr) -> SecretStr:
        """Return a secret `key`, or the empty secret if it is only whitespace.

        `KEY=` in a file with Windows line ends would otherwise give a key that anyone could guess.
        """
        return key if key.get_secret_value().strip() else _NO_SECRET

    @classmethod
    def load(cls, data: Path | None = None) -> Self:
        """Read the settings from the environment, with `data` as the data folder if it is given.

        Raise `SettingsError`, naming the variable, if a value is invalid.
        """
        try:
            return cls(notetree_data_dir=data) if data else cls()
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]).upper()
            raise SettingsError(f"cannot use {name}: {problem['msg']}") from None

    @property
    def admins(self) -> frozenset[str]:
        """The account ids in `HUB_ADMIN_USER_IDS`, which always have the role admin."""
        return frozenset(filter(None, map(str.strip, self.hub_admin_user_ids.split(","))))

    def data_folder(self, vaults: Iterable[Path] = ()) -> Path:
        """Return the server's data folder. If it is missing, create it with mode 700.

        Raise `SettingsError` if it is inside one of `vaults` or any other vault, where its secret
        could be committed.
        """
        folder = self.notetree_data_dir.expanduser().resolve()
        signs = ((above / sign) for above in (folder, *folder.parents) for sign in VAULT_SIGNS)
        is_in_given_vault = any(folder.is_relative_to(vault.resolve()) for vault in vaults)
        if is_in_given_vault or any(map(os.path.exists, signs)):
            raise SettingsError(
                f"the data folder {folder} is inside a vault, where version control would publish "
                "its secret; name another with --data"
            )
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise write_error(f"the data folder {folder}", error) from None
        return folder

    def gateway_secret(self) -> str:
        """Return the key that verifies tokens when we run as a gateway in front of another server.

        That is `SESSION_SECRET`, or else `HUB_JWT_SECRET`, or else "". A gateway stores nothing, so
        it has no key file.
        """
        return self.session_secret.get_secret_value() or self.hub_jwt_secret.get_secret_value()

    def gateway_keys(self) -> tuple[str, ...]:
        """Return the keys that verify tokens when we run as a gateway in front of another server.

        The current key comes first, then previous ones. The tuple is empty if no current key is
        set.
        """
        current, previous = self.gateway_secret(), [self.session_secret_previous]
        # If SESSION_SECRET differs from HUB_JWT_SECRET, the HUB_JWT keys belong to another server.
        if current == self.hub_jwt_secret.get_secret_value():
            previous.append(self.hub_jwt_secret_previous)
        keys = (current, *(key.get_secret_value() for key in previous))
        return tuple(filter(None, keys)) if current else ()

    def keys(self) -> tuple[str, ...]:
        """Return the keys with which the self-hosted server verifies tokens.

        The first is the key that signs new tokens. Any others are previous keys.
        """
        path = self.data_folder() / PREVIOUS_SECRET_FILE
        kept = _read_key(path) if os.path.lexists(path) else ""
        given = self.hub_jwt_secret_previous.get_secret_value()
        return tuple(filter(None, (self.secret(), given, kept)))

    def secret(self) -> str:
        """Return the key that signs tokens: `HUB_JWT_SECRET`, or else the one in the data folder.

        That file is created, with a random key, on first use.
        """
        if given := self.hub_jwt_secret.get_secret_value():
            return given
        path = self.data_folder() / SECRET_FILE
        if not path.exists():
            _create_private(path, secrets.token_urlsafe(48))
        return _read_key(path)


def _read_key(path: Path) -> str:
    """Return the key in the file at `path`. Raise if it is unreadable, empty or not UTF-8."""
    try:
        key = path.read_text("utf-8").strip()
    except OSError as error:
        raise read_error(f"cannot read {path}", error) from None
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 text") from None
    if not key.removeprefix(BOM):
        raise SettingsError(f"{path} is empty; put a key in it, or delete it")
    return key


def _create_private(path: Path, text: str) -> None:
    """Create a file that only its owner can read, atomically. Do nothing if it already exists.

    So if several processes start at once, all of them read the first one's complete file.
    """
    scratch = path.with_name(f".{secrets.token_hex(8)}.tmp")
    with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text + "\n")
    try:
        os.link(scratch, path)
    except FileExistsError:
        pass
    finally:
        scratch.unlink()
