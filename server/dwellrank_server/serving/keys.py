"""The two keys, and the tokens that an app's backend signs with the secret one."""

import hmac
import json
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import jwt

from dwellrank_server.errors import UserError
from dwellrank_server.settings import Settings

FILE_NAME = "keys.json"
SAFE_LENGTH = 32
"""A shorter secret key can be guessed from any token that it signed."""


@dataclass(frozen=True)
class Keys:
    app_key: str = field(repr=False)
    secret_key: str = field(repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Those in the settings, or else those in the home folder, which are generated on first use."""
        given = {"app_key": settings.app_key, "secret_key": settings.secret_key}
        found = {name: key.get_secret_value() for name, key in given.items() if key}
        if len(found) < len(given):
            if settings.database_url:
                raise UserError(
                    "With PostgreSQL, set DWELLRANK_APP_KEY and DWELLRANK_SECRET_KEY, so that replicas agree."
                )
            found = _generated(settings.home / FILE_NAME) | found
        if found["app_key"] == found["secret_key"]:
            raise UserError("DWELLRANK_APP_KEY is public, so it must differ from DWELLRANK_SECRET_KEY.")
        return cls(**found)

    def is_secret(self, key: str) -> bool:
        return hmac.compare_digest(key.encode(), self.secret_key.encode())

    def subject(self, token: str) -> object:
        """Raises `ValueError` unless the token is signed with the secret key and still valid."""
        try:
            claims = jwt.decode(
                token,
                jwt.Key.load(self.secret_key, "HS256"),
                # `sub` may be an integer, like any id. A backend's clock may run ahead of ours.
                options={"require": ["exp", "sub"], "verify_sub": False, "verify_iat": False},
            )
        except jwt.PyJWTError as error:
            raise ValueError(str(error)) from None
        return claims["sub"]


def _generated(path: Path) -> dict[str, str]:
    if not path.exists():
        keys = {"app_key": f"app_{secrets.token_hex(16)}", "secret_key": f"secret_{secrets.token_hex(32)}"}
        # The temporary file is its owner's alone, and of two servers starting together only one links it.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(json.dumps(keys, indent=2), file=draft, flush=True)
            os.fsync(draft.fileno())
            path.hardlink_to(draft.name)
    try:
        saved = json.loads(path.read_bytes())
        return {name: saved[name] for name in ("app_key", "secret_key")}
    except ValueError, KeyError, TypeError:
        raise UserError(f"{path} is damaged. Restore it, or delete it to get new keys.") from None
