"""The `format` of a timestamp: a unit of Unix time, a spreadsheet's count of days, or a strptime pattern."""

import re

UNITS = {"seconds": 10**9, "%s": 10**9, "milliseconds": 10**6, "microseconds": 1000, "nanoseconds": 1}
"""The length of each unit, in nanoseconds."""
SERIAL_DATES = {"excel": 25_569, "excel_1904": 24_107}
"""The number that each of these gives to 1 January 1970."""

DIRECTIVES = {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d\d)",
    "m": r"(?P<m>\d\d?)",
    "b": r"(?P<b>[a-z]{3,9})",
    "B": r"(?P<b>[a-z]{3,9})",
    "d": r"(?P<d>\d\d?)",
    "j": r"(?P<j>\d{1,3})",
    "a": r"[a-z]{3,9}",
    "A": r"[a-z]{3,9}",
    "H": r"(?P<H>\d\d?)",
    "I": r"(?P<H>\d\d?)",
    "p": r"(?P<p>[ap]m)",
    "M": r"(?P<M>\d\d?)",
    "S": r"(?P<S>\d\d?)",
    "f": r"(?P<f>\d+)",
    "z": r"(?:Z|UTC|GMT|(?P<sign>[-+])(?P<zh>\d\d)(?::?(?P<zm>\d\d))?)",
    "Z": r"(?:Z|UTC|GMT)",
    "%": "%",
}


def to_regex(pattern: str) -> str:
    """A regular expression with a named group for each field. Raises ValueError for an invalid pattern."""

    def translate(token: re.Match[str]) -> str:
        letter = token[1]
        if letter is None:
            return " +" if token[0].isspace() else re.escape(token[0])
        if letter not in DIRECTIVES:
            choices = " ".join(f"%{known}" for known in DIRECTIVES)
            raise ValueError(f"the format has %{letter}. Choose from: {choices}")
        return DIRECTIVES[letter]

    regex = re.sub(r"%-?(.?)| +|.", translate, pattern.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S"))
    fields = re.findall(r"\(\?P<(\w+)>", regex)
    has_year = "Y" in fields or "y" in fields
    repeats_a_field = len(set(fields)) < len(fields)
    if not has_year or repeats_a_field:
        raise ValueError(
            'a format is a pattern with the year and no field twice, such as "%d/%m/%Y %H:%M", '
            "or one of seconds, milliseconds, microseconds, nanoseconds, excel and excel_1904"
        )
    return regex
