"""Replaces terminal control codes in text that comes from the user's files."""

import re

# C0 and C1 controls except tab and line feed, and the codes that reorder text.
_CONTROL_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Of the same length, so that columns and styles stay in place."""
    return _CONTROL_CODES.sub("\N{REPLACEMENT CHARACTER}", text)
