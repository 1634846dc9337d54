"""The `dwellrank` command. An error that the user can fix ends in one line, with no traceback."""

import io
import signal
import sys
from collections.abc import Sequence

_EXTRAS = {
    "server": "alembic cachetools duckdb fastapi fastapi_offline filelock jwt numpy onnxruntime "
    "prometheus_client pyarrow pydantic pydantic_core pydantic_settings rich sqlalchemy starlette tantivy "
    "typer uvicorn",
    "postgres": "psycopg",
    "train": "matplotlib onnx onnxscript tensorboard torch",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if arguments is None:
        # Unwinding removes scratch files, and rolls back what is half written.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    words = _home_last(list(sys.argv[1:] if arguments is None else arguments))
    try:
        return _run(words)
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        extra = next((extra for extra, modules in _EXTRAS.items() if module in modules.split()), None)
        if extra is None:
            raise
        if extra == "server" and words[:1] in (["train"], ["ablate"]):
            extra = "train"
        return _fail(f'This needs {module}, which is part of an extra: install "dwellrank[{extra}]".')
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _run(words: list[str]) -> int:
    import typer

    from dwellrank_server.commands import app

    try:
        status = typer.main.get_command(app).main(words, "dwellrank", standalone_mode=False)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "dwellrank"
        return _fail(f"{error.format_message()} (See {command} --help.)", error.exit_code)
    except Exception as error:
        message = _explain(error)
        if message is None:
            raise
        return _fail(message)
    return status if isinstance(status, int) else 0


def _home_last(words: list[str]) -> list[str]:
    """`--home` belongs to each command, but is as often typed ahead of it."""
    ahead = 2 if words[:1] == ["--home"] else 1 if words and words[0].startswith("--home=") else 0
    return words[ahead:] + words[:ahead]


def _explain(error: Exception) -> str | None:
    """The line for a fault in the input or the surroundings; `None` for a fault of ours."""
    from dwellrank_server.errors import UserError

    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)

    from dwellrank_model import BundleError, LogError, SettingError

    return str(error) if isinstance(error, BundleError | LogError | SettingError) else None


def _fail(message: str, status: int = 1) -> int:
    print("Error:", *message.splitlines(), file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
