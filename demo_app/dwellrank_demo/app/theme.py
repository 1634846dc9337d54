"""Colours and fonts. Every pair of text and background colours has a contrast of at least 4.5 to 1."""

import re
from pathlib import Path

from kivy.utils import get_color_from_hex as colour

CLEAR = colour("00000000")

# The shop
WHITE = colour("ffffff")
SURFACE = colour("f3f2ef")
BORDER = colour("e5e3df")
TEXT = colour("1d1e25")
MUTED = colour("676973")
ACCENT = colour("4b40d9")
ACCENT_SURFACE = colour("eeecfd")
GOLD = colour("e3a008")
ROSE = colour("d93a5b")

# The QA panel
PANEL_BACKGROUND = colour("12131a")
PANEL_SURFACE = colour("1c1e28")
PANEL_BORDER = colour("303343")
PANEL_TEXT = colour("eceef4")
PANEL_MUTED = colour("9da2b5")
TONES = {
    "plain": PANEL_MUTED,
    "exposure": colour("f7c04a"),
    "click": colour("5fd8a4"),
    "ranker": colour("a8a1ff"),
    "trouble": colour("ff8a8a"),
}

# Kivy's own font draws Chinese, Japanese and Korean as boxes. These system fonts have the glyphs.
_CJK = re.compile("[\u2e80-\ud7af\uf900-\ufaff\uff00-\uffef]")
_CJK_FONTS = (
    "/system/fonts/NotoSansCJK-Regular.ttc",
    "/System/Library/Fonts/Hiragino Sans GB.ttc",
    "C:/Windows/Fonts/msyh.ttc",
    "/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc",
    "/usr/share/fonts/noto-cjk/NotoSansCJK-Regular.ttc",
    "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc",
)
_CJK_FONT = next((font for font in _CJK_FONTS if Path(font).is_file()), "Roboto")


def font_for(text: str) -> str:
    return _CJK_FONT if _CJK.search(text) else "Roboto"
