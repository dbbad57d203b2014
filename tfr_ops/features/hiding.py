"""What a message may say of a value that the spec does not publish."""

NOT_SHOWN = "Values that the spec does not publish are not shown."
_REASONS_WITHOUT_VALUES = "missing", "absent column"


def without_values(reason: str, message: str) -> str:
    """A fault's message for a hidden value. Only the reason is known to quote none, and the fix of a failed cast."""
    if reason in _REASONS_WITHOUT_VALUES:
        return message
    _, is_from_cast, fix = message.rpartition(f'" is {reason}.')
    if is_from_cast:
        return f"the value is {reason}.{fix} {NOT_SHOWN}"
    return f"{reason}. {NOT_SHOWN}"
