"""The demo shop and its QA panel. It needs the SDK and Kivy, and nothing of the server or the model."""

import ctypes
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from ctypes.util import find_library
from functools import partial
from pathlib import Path

from dwellrank_demo.app.network import Network

DESKTOP = (1320, 800)
PHONE = (390, 800)


def run(
    endpoint: str,
    key: str,
    *,
    data_dir: Path | None = None,
    shoppers: Sequence[tuple[str, str]] = (),
    queries: Sequence[str] = (),
    tour: Path | None = None,
    simulated: bool = False,
) -> None:
    """Opens the window for a server and its app key, and returns when the window is closed.

    `shoppers` are labels with their identity tokens. `tour` plays a script and saves screenshots there.
    """
    network = Network(endpoint)
    configure_kivy(offscreen=tour is not None and not has_display())
    from dwellrank_demo.app.application import DemoApp
    from dwellrank_demo.app.tour import play

    app = partial(DemoApp, network, key, shoppers=shoppers, queries=queries, simulated=simulated)
    if tour is None:
        app(data_dir).run()
        return
    tour.mkdir(parents=True, exist_ok=True)
    # A temporary device folder lets the tour start empty, and leaves a tester's recordings alone.
    with tempfile.TemporaryDirectory() as device:
        play(app(Path(device)), tour)


def has_display() -> bool:
    """Returns whether a window would be seen. With a stale `DISPLAY`, SDL silently opens one offscreen."""
    if sys.platform != "linux":
        return True
    wayland = os.environ.get("WAYLAND_DISPLAY")
    if wayland and Path(os.environ.get("XDG_RUNTIME_DIR", ""), wayland).exists():
        return True
    if not (os.environ.get("DISPLAY") and (library := find_library("X11"))):
        return False
    x11 = ctypes.CDLL(library)
    x11.XOpenDisplay.restype = ctypes.c_void_p
    # This stays connected: an X server resets when its last client leaves, and would then refuse the window.
    return x11.XOpenDisplay(None) is not None


def configure_kivy(*, offscreen: bool) -> None:
    """Call this before importing Kivy, which by default takes over argv, stderr and logging."""
    settings = {
        "KIVY_NO_ARGS": "1",
        "KIVY_NO_CONFIG": "1",
        "KIVY_NO_FILELOG": "1",
        "KIVY_LOG_MODE": "PYTHON",
        "KCFG_KIVY_LOG_LEVEL": "warning",
        "KCFG_KIVY_EXIT_ON_ESCAPE": "0",
        "KCFG_INPUT_MOUSE": "mouse,disable_multitouch",
        "KCFG_GRAPHICS_WIDTH": str(DESKTOP[0]),
        "KCFG_GRAPHICS_HEIGHT": str(DESKTOP[1]),
        "KCFG_GRAPHICS_MINIMUM_WIDTH": "320",
        "KCFG_GRAPHICS_MINIMUM_HEIGHT": "520",
    }
    if offscreen:
        if not (find_library("GL") and find_library("EGL")):
            raise OSError("The tour needs OpenGL: on Debian, install libgl1 libegl1 libgl1-mesa-dri.")
        # An offscreen window is rendered in software, where multisampling doubles a frame's cost.
        settings |= {"SDL_VIDEODRIVER": "offscreen", "KCFG_GRAPHICS_MULTISAMPLES": "0"}
    for name, value in settings.items():
        os.environ.setdefault(name, value)
    # Without xclip or libmtdev, Kivy prints tracebacks about middle-click pasting and touch screens.
    unneeded = ("Cutbuffer", "Input: MTDev")
    logging.getLogger("kivy").addFilter(lambda record: not str(record.msg).startswith(unneeded))
