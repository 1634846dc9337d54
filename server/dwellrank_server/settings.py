"""Settings, each read from the environment variable DWELLRANK_<NAME> unless it is given."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from dwellrank_server.errors import UserError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DWELLRANK_", env_ignore_empty=True, frozen=True)

    home: Path = Path("dwellrank-data")
    database_url: SecretStr | None = None
    app_key: SecretStr | None = None
    secret_key: SecretStr | None = None
    objective: Literal["click", "purchase", "revenue"] = "click"
    strength: float = Field(default=1.0, ge=0, le=1)
    holdout: float = Field(default=0.0, ge=0, le=1)
    retention_days: float = Field(default=90, gt=0, le=36_500)
    search_depth: int = Field(default=300, ge=1, le=2000)
    rate_limit: float = Field(default=20, gt=0)
    qa: bool = False

    def __init__(self, **given: Any) -> None:
        """`None` means not given, so that a command can pass its options straight on."""
        try:
            super().__init__(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(f"DWELLRANK_{str(first['loc'][0]).upper()}: {first['msg']}.") from None
