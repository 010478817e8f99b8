"""Escapes the text of a message for HTML."""

from html import escape


def prose(text: str) -> str:
    """Messages quote source text in backticks. Nothing else in them is markup."""
    pieces = escape(text).split("`")
    if len(pieces) % 2 == 0:
        return escape(text)
    return "".join(f"<code>{piece}</code>" if index % 2 else piece for index, piece in enumerate(pieces))
