"""Times and numbers as people type them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

_TIME = re.compile(r"(?:(?:(\d{1,4}):)?(\d{1,5}):)?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?\s*(?:s|sec)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def seconds(text: str) -> float | None:
    """`83.5`, `83,5`, `1:23.5` or `0:01:23.5`."""
    match = _TIME.fullmatch(text)
    if not match:
        return None
    hours, minutes, rest, exponent = match.groups()
    last = decimal(rest + (exponent or ""))
    if (minutes and last >= 60) or (hours and int(minutes) >= 60):
        return None
    return 3600 * int(hours or 0) + 60 * int(minutes or 0) + last


def decimal(text: str) -> float:
    """NaN if the text is no number."""
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def unclear_thousands(rows: Iterable[tuple[int, list[str]]]) -> str | None:
    """Names a number such as `1,200`, unless the other numbers show that its mark is a decimal one."""
    suspects: dict[str, str] = {}
    decimal_marks: set[str] = set()
    has_bare_numbers = False
    for line, numbers in rows:
        joined = "".join(numbers)
        for mark in {",", "."} - decimal_marks:
            if mark not in joined:
                continue
            for text in [text for text in numbers if mark in text]:
                if _THOUSANDS.fullmatch(text):
                    suspects.setdefault(mark, f"line {line}: {text!r}")
                else:
                    decimal_marks.add(mark)
        has_bare_numbers = has_bare_numbers or any(text.isdigit() for text in numbers)
    for mark, suspect in suspects.items():
        if mark not in decimal_marks and (decimal_marks or (mark == "," and has_bare_numbers)):
            return f"{suspect} may be in thousands; write numbers with a decimal point and no thousands separator"
    return None
