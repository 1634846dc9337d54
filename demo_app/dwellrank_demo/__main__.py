"""The `dwellrank-demo` command."""

import argparse
import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NoReturn

from dwellrank_demo import app
from dwellrank_demo.shop import Effect, Shop
from dwellrank_demo.shop.history import write_history
from dwellrank_sdk import SearchError, Tracker

_QUERIES = ("dress", "sneakers", "lamp", "headphones", "backpack", "jacket", "mug", "watch")


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    effects = frozenset(name for name in Effect if name in options.only and name not in options.without)
    shop = Shop(options.shoppers, options.products, options.seed, effects)
    # SIGTERM unwinds the stack as Ctrl-C does, which stops the server and removes an unfinished set-up.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        if options.write_shop:
            _write(shop, options.write_shop, options.until)
        elif options.endpoint:
            # Each server gets its own device folder, so that events for one are never uploaded to another.
            device = options.home / "demo" / re.sub(r"\W+", "-", options.endpoint)
            _show(options, options.endpoint, options.key, device)
        else:
            _serve_and_show(shop, options)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except ModuleNotFoundError as error:
        sys.exit(f'Error: This needs {error.name}, which is part of an extra: install "dwellrank[demo]".')
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    except SearchError as error:
        sys.exit(f"Error: {error}")


def _write(shop: Shop, folder: Path, until: date | None) -> None:
    files = write_history(shop, folder, until)
    print(f"Simulated {shop.shoppers:,} shoppers over two years: {files.pages:,} result pages. Next:\n")
    for table, path in files.tables.items():
        print("  dwellrank import", table, shlex.quote(str(path)))


def _serve_and_show(shop: Shop, options: argparse.Namespace) -> None:
    from dwellrank_demo.embedded import open_shop
    from dwellrank_server.errors import UserError

    home = options.home / "demo"
    try:
        with open_shop(shop, home) as server:
            _show(options, server.url, server.app_key, home / shop.name / "app", server.regulars)
    except UserError as error:
        sys.exit(f"Error: {error} To set the shop up afresh, delete {home / shop.name}.")


def _show(
    options: argparse.Namespace, url: str, key: str, data_dir: Path, regulars: Sequence[tuple[str, str]] = ()
) -> None:
    simulated = options.endpoint is None
    if options.tour or (app.has_display() and not options.headless):
        if not options.tour:
            print(f"Opening the shop at {url} in a window. Close it to stop.", flush=True)
        queries = _QUERIES if simulated else ()
        app.run(
            url,
            key,
            data_dir=data_dir,
            shoppers=regulars,
            queries=queries,
            tour=options.tour,
            simulated=simulated,
        )
    else:
        from dwellrank_demo.walk import walk

        walk(url, key, _QUERIES[0] if simulated else "", simulated=simulated)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message} (See {self.prog} --help.)\n")


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="dwellrank-demo",
        description="Trains on a simulated shop, serves it, and opens it in a window with a QA panel. "
        "With no display, walks a scripted shopper through it in the terminal.",
    )
    add = parser.add_argument
    add("--headless", action="store_true", help="walk in the terminal even where there is a display")
    add("--tour", type=Path, metavar="DIR", help="play a script in the window and save screenshots in DIR")
    add("--endpoint", metavar="URL", help="use this server and its catalogue, not the simulated shop")
    add("--key", help="that server's app key")
    home = Path(os.environ.get("DWELLRANK_HOME") or "dwellrank-data")
    add("--home", type=Path, default=home, metavar="DIR", help="keep everything in DIR/demo (%(default)s)")

    add = parser.add_argument_group("the simulated shop", f"Effects: {', '.join(Effect)}.").add_argument
    add("--write-shop", type=Path, metavar="DIR", help="only write its files for `dwellrank import` in DIR")
    add("--until", type=_day, metavar="DATE", help="end those files before DATE (today)")
    add("--shoppers", type=_at_least(1), default=Shop.shoppers, metavar="N", help="people (%(default)s)")
    add("--products", type=_at_least(400), default=Shop.products, metavar="N", help="products (%(default)s)")
    add("--seed", type=int, default=Shop.seed, metavar="N", help="which shop of that size (%(default)s)")
    names = [effect.value for effect in Effect]
    add("--without", nargs="+", choices=names, default=[], metavar="EFFECT", help="switch these off")
    add(
        "--only",
        nargs="+",
        choices=[*names, "none"],
        default=names,
        metavar="EFFECT",
        help="switch all others off; `none` leaves none on",
    )

    options = parser.parse_args(arguments)
    if (options.endpoint is None) != (options.key is None):
        parser.error("--endpoint and --key go together")
    if options.endpoint is not None:
        try:
            Tracker(None, options.endpoint, options.key).close()
        except ValueError as error:
            parser.error(str(error).removesuffix(", or pass allow_http=True"))
    if options.until and not options.write_shop:
        parser.error("--until goes with --write-shop")
    return options


def _day(text: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year in range(2000, 2100):
            return day
    raise argparse.ArgumentTypeError(f"write a day of this century, such as 2026-05-20, not {text!r}")


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return int(text)

    return number


if __name__ == "__main__":
    main()
