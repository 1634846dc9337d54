"""The simulated shop, trained once and then served from inside this process."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import jwt
from filelock import FileLock

from dwellrank_demo.shop import Effect, Shop
from dwellrank_demo.shop.history import write_history
from dwellrank_server.api.running import embedded
from dwellrank_server.settings import Settings
from dwellrank_server.store import registry
from dwellrank_server.store.database import Store

_TOKEN_LIFE_S = 30 * 86_400


@dataclass(frozen=True)
class OpenShop:
    url: str
    app_key: str
    secret_key: str
    regulars: list[tuple[str, str]]
    """A few shoppers with a long history, each as a label and a token for `Tracker.identify`."""


@contextmanager
def open_shop(shop: Shop, home: Path) -> Iterator[OpenShop]:
    """Runs a `--qa` server for the shop on a free loopback port, after setting it up if need be."""
    # Not read from the environment, whose DWELLRANK_DATABASE_URL may well name a real shop's store.
    settings = Settings.model_construct(home=set_up(shop, home), qa=True)
    with embedded(settings) as server:
        expiry = time.time() + _TOKEN_LIFE_S
        regulars = [
            (label, jwt.encode({"sub": user, "exp": expiry}, jwt.Key.load(server.secret_key, "HS256")))
            for label, user in _regulars(shop)
        ]
        yield OpenShop(server.url, server.app_key, server.secret_key, regulars)


def set_up(shop: Shop, home: Path) -> Path:
    """The shop's own dwellrank home, inside `home`. It gets its name only once it has a live model."""
    folder = home / shop.name
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "set-up.lock"):
        for abandoned in home.glob("unfinished-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        if not folder.exists():
            print(f"Setting up a simulated shop in {folder}. This is done once.", flush=True)
            with tempfile.TemporaryDirectory(prefix="unfinished-", dir=home) as scratch:
                unfinished = Path(scratch).resolve() / shop.name
                _import_and_train(shop, unfinished)
                unfinished.rename(folder)
    return folder


def _import_and_train(shop: Shop, home: Path) -> None:
    files = write_history(shop, home.parent)
    print(f"Simulated {shop.shoppers:,} shoppers over two years: {files.pages:,} result pages.", flush=True)
    for table, path in files.tables.items():
        _dwellrank(home, "import", table, path.name)
    # Early stopping ends near there anyway. The cap keeps an unlucky run from doubling the wait.
    _dwellrank(home, "train", "--set", "epochs=2")
    with Store(Settings.model_construct(home=home)) as store:
        held_back = None if registry.live(store) else registry.stored(store)[0].version
    if held_back:  # A tiny shop may have too few clicks for the gate, and the demo is there to show a model.
        _dwellrank(home, "models", "activate", held_back)
    print(flush=True)


def _dwellrank(home: Path, *command: str) -> None:
    """Runs the command as a real shop would. As a process, it also keeps torch out of the window's."""
    print("\n$ dwellrank", *command, flush=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DWELLRANK_")}
    environment |= {"DWELLRANK_HOME": home.name, "TMPDIR": str(home.parent)}
    arguments = [sys.executable, "-m", "dwellrank_server", *command]
    process = subprocess.Popen(arguments, cwd=home.parent, env=environment)
    try:
        if process.wait():
            raise ChildProcessError(f"The shop was not set up, because dwellrank {command[0]} failed.")
    finally:
        # After Ctrl-C, `subprocess.run` would return while the process may still be writing to the folder.
        process.kill()
        process.wait()


def _regulars(shop: Shop) -> Iterator[tuple[str, str]]:
    """Of the most active customers, those who spend the least, the median and the most."""
    everyone = map(shop.shopper, range(shop.shoppers))
    most_active = sorted(everyone, key=lambda shopper: shopper.activity * shopper.tenure)[-15:]
    most_active.sort(key=lambda shopper: shopper.tastes.price_level)
    kinds = {"Bargain hunter": 0, "Regular": len(most_active) // 2, "Big spender": -1}
    for kind, place in kinds.items():
        shopper = most_active[place]
        label = f"{kind} · wears {shopper.tastes.brands[0]}"
        yield label if Effect.TASTES in shop.effects else shopper.user, shopper.user
