"""How a CSV cell keeps its text: SQL that escapes it on the way out, and undoes that on the way in.

A spreadsheet runs a cell that starts with = + - or @, and takes one that starts with an apostrophe as text.
Where its separator is the semicolon, a cell starts after each of those too. The same apostrophe protects
what reading would otherwise trim, or take for a database's null.
"""

_SPACE = r"[\s\pZ]"
_OPERATOR = r"[=+\-@＝＋－＠]"
_FRAGILE = rf"(?s)''*({_OPERATOR}.*|{_SPACE}.*|.*{_SPACE}|\\N)"
NO_VALUE = ("-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none")
ROUNDED = r"\d[.,]\d+E\+\d\d"
"""What a spreadsheet makes of a long id."""
_DOUBTFUL_ID = f"''*((?i:{'|'.join(NO_VALUE)})|{ROUNDED})"
_FORMULA = rf"""(["''\s]*{_OPERATOR})"""


def escaped(text: str) -> str:
    inner = rf"regexp_replace({text}, ';{_FORMULA}', ';''\1', 'g')"
    # An id such as -17 is a number to a spreadsheet, and no formula.
    fragile = rf"regexp_full_match({text}, '{_FRAGILE}') AND NOT regexp_full_match({text}, '-\d+')"
    return f"if({fragile}, '''', '') || {inner}"


def unescaped(cell: str) -> str:
    """Also trims, reads Excel's ="007" as 007, and makes an empty cell null."""
    inner = rf"regexp_replace({cell}, ';''{_FORMULA}', ';\1', 'g')"
    return rf"""CASE
        WHEN {cell} IN ('', '\N') THEN NULL
        WHEN regexp_full_match({cell}, '\w([^;]*\w)?') THEN {cell}
        WHEN {cell}[1] = '''' AND regexp_full_match({cell}[2:], '{_FRAGILE}') THEN {inner}[2:]
        ELSE nullif(regexp_replace({inner}, '^="([^"]*)"$|^{_SPACE}+|{_SPACE}+$', '\1', 'g'), '')
    END"""


def escaped_id(text: str) -> str:
    """One apostrophe more, which outlasts `unescaped`, for an id that looks missing or rounded."""
    return f"if(regexp_full_match({text}, '{_DOUBTFUL_ID}'), '''', '') || {text}"


def unescaped_id(cell: str) -> str:
    escaped = f"starts_with({cell}, '''') AND regexp_full_match({cell}, '{_DOUBTFUL_ID}')"
    return f"if({escaped}, substr({cell}, 2), {cell})"
