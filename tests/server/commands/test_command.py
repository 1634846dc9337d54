import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from dwellrank_server.__main__ import main
from dwellrank_server.commands import app
from dwellrank_server.commands.options import parse_time

DOCS = Path(__file__).parents[3] / "docs"


def commands(group, name="dwellrank"):
    for word, command in getattr(group, "commands", {}).items():
        yield f"{name} {word}", command
        yield from commands(command, f"{name} {word}")


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DWELLRANK_HOME", "DWELLRANK_DATABASE_URL"):
        monkeypatch.delenv(name, raising=False)


def test_the_docs_have_every_command_and_option_and_no_others():
    documented = {}
    for section in (DOCS / "commands.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        if (heading := section.splitlines()[0]).startswith("dwellrank "):
            rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
            documented[heading] = set(re.findall(r"--[\w-]+", " ".join(rows)))
            documented |= {f"{heading} {word}": set() for word in re.findall(r"`([a-z]+)\b", " ".join(rows))}
    actual = {}
    for name, command in commands(typer.main.get_command(app)):
        assert command.help, name
        options = {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
        assert "--home" in options, name
        actual[name] = {option for option in options if option.startswith("--")} - {"--home"}
    assert documented == actual


def test_the_examples_of_the_data_page_give_what_it_shows(capsys):
    page = (DOCS / "data.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"^`(\S+)`:\n\n```\w*\n(.*?)```", page, re.MULTILINE | re.DOTALL):
        Path(name).write_text(content, encoding="utf-8")
    examples = re.findall(r"^\$ dwellrank (.*)\n((?:[^$`\n].*\n)*)", page.replace("\\\n", ""), re.MULTILINE)
    assert len(examples) >= 4
    for command, shown in examples:
        main(shlex.split(command))
        assert "".join(capsys.readouterr()) == shown


def test_help_loads_nothing_heavy():
    done = python("import sys, dwellrank_server.__main__ as m; m.main(['--help']); print(*sys.modules)")
    assert "Usage: dwellrank" in done.stdout
    heavy = {"duckdb", "fastapi", "numpy", "pyarrow", "pydantic", "rich", "sqlalchemy", "torch"}
    assert not heavy & set(done.stdout.split())


@pytest.mark.parametrize(
    ("absent", "words", "extra"),
    [("typer", "--help", "server"), ("typer", "train", "train"), ("torch", "train", "train")],
)
def test_a_missing_extra_is_named(absent, words, extra):
    done = python(
        f"import sys; sys.modules[{absent!r}] = None\n"
        f"from dwellrank_server.__main__ import main; sys.exit(main({words.split()}))"
    )
    assert done.returncode == 1
    assert (
        done.stderr
        == f'Error: This needs {absent}, which is part of an extra: install "dwellrank[{extra}]".\n'
    )


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("imprt", 2, "No such command 'imprt'"),
        ("import", 2, "Missing argument"),
        ("import orders f.csv", 2, "'orders' is not one of"),
        ("import events f.csv", 1, "f.csv: No such file or directory."),
        ("import events .", 1, "Is a directory."),
        ("import events f.csv --column user", 2, "write our name, an equals sign, then yours."),
        ("import events f.csv --event view=click", 2, "'view' is none of impression"),
        ("import events f.csv --encoding ansi-ish", 2, "'ansi-ish' is not an encoding."),
        ("evaluate --since yesterday", 2, "'yesterday' is not a time."),
        ("train --until 2024", 2, "'2024' is not a time."),
        ("models activate none", 1, "none"),
    ],
)
def test_a_mistake_gets_one_line(words, status, message, capsys):
    assert main(words.split()) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ")
    assert message in line


def test_a_database_that_is_down_gets_one_line_without_its_password(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("DWELLRANK_DATABASE_URL", f"postgresql://shop:hunter2@/shop?host={tmp_path}")
    assert main(["export", "events", "out.csv"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "unavailable" in line
    assert "hunter2" not in line


def test_the_home_folder_is_the_option_then_the_variable_then_the_default(monkeypatch):
    main(["models"])
    monkeypatch.setenv("DWELLRANK_HOME", "variable")
    for words in ("models", "models --home after", "--home before models", "--home=joined models"):
        main(words.split())
    homes = {path.parent.name for path in Path().glob("*/store.db")}
    assert homes == {"dwellrank-data", "variable", "after", "before", "joined"}


@pytest.mark.parametrize(
    "text",
    ["2024-05-01", "20240501", "2024-05-01T02:00+02:00", "2024-05-01 00:00z", "1714521600", "1714521600000"],
)
def test_a_time_is_utc_unless_it_says_otherwise(text):
    assert parse_time(text) == 1_714_521_600_000
