"""What a nested value takes as Python objects, which is many times the bytes that it is stored in."""

from tfr_ops.limits import check_size

VALUE_SIZE = 32
"""About the memory of a number or of a short string, with its place in a list."""
CONTAINER_SIZE = 64
"""About the memory that an empty list or dict takes, which is stored in a byte or two."""


def checked_json_size(text: bytes) -> int:
    """About what parsing adds to the text, by its marks, also those within strings. Raises PastLimit."""
    containers = text.count(b"[") + text.count(b"{")
    keys_and_values = text.count(b",") + text.count(b":")
    size = containers * CONTAINER_SIZE + keys_and_values * VALUE_SIZE
    check_size(size)
    return size
