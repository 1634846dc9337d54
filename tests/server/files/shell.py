"""Runs `dwellrank` commands as a user would, and looks into the store afterwards."""

import json
from pathlib import Path

from dwellrank_server.__main__ import main
from dwellrank_server.settings import Settings
from dwellrank_server.store import tables
from dwellrank_server.store.database import Store

T = 1_714_555_800_000
"""2024-05-01T09:30:00Z."""

EVENTS = """\
timestamp,user,event,item,request,query,position,name,duration_ms,value,order
2024-05-01T09:30:00Z,007,impression,00123,r1,café dress,1,,1400,,
2024-05-01T09:30:00Z,007,impression,b,r1,café dress,2,,2500,,
2024-05-01T09:30:05Z,007,click,b,r1,,,,,,
2024-05-01T09:30:06Z,007,dwell,b,,,,reviews,12000,,
2024-05-13T19:31:00Z,007,add_to_cart,b,,,,,,,
2024-05-13T19:32:00Z,u2,purchase,b,,,,,,1234.5,o1
"""


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


class Shell:
    def __init__(self, home, capsys):
        self.home = home
        self._capsys = capsys

    def run(self, *words):
        status, out, err = self._call(words)
        assert (status, err) == (0, "")
        return out

    def refusal(self, *words):
        """The one line of a command that must fail."""
        status, _, err = self._call(words)
        assert status in (1, 2)
        assert err.startswith("Error: ")
        assert err.count("\n") == 1, err
        return err.removeprefix("Error: ").strip()

    def load(self, kind, content, *options):
        return self.run("import", kind, write("file.csv", content), *options)

    def store(self):
        return Store(Settings(home=self.home))

    def events(self, *columns):
        """Whole rows without their nulls, or just the given columns, in the order stored."""
        rows = self._rows(tables.events)
        if columns:
            return [tuple(row[column] for column in columns) for row in rows]
        return [{k: v for k, v in row.items() if v is not None and k != "seq"} for row in rows]

    def records(self, table=tables.items):
        return {row["id"]: json.loads(row["fields"]) for row in self._rows(table)}

    def _rows(self, table):
        with self.store() as store, store.reading() as connection:
            return connection.execute(table.select().order_by(*table.primary_key)).mappings().all()

    def _call(self, words):
        status = main([*map(str, words), "--home", str(self.home)])
        return status, *self._capsys.readouterr()
