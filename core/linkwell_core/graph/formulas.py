"""In CSV, a name that a spreadsheet would run as a formula is written with a guard before it."""

import re

GUARD = "'"
FORMULA = r"^\s*[=+\-@]|^[\t\r]"


def without_guard(text: str) -> str:
    return text[1:] if text.startswith(GUARD) and re.search(FORMULA, text[1:]) else text
