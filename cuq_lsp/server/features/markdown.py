"""Escapes text from the user's project for Markdown."""

import re

_CODE_SPAN = re.compile(r"(`[^`]+`)")
_SPECIAL = re.compile(r"[\\`*_\[\]<>&#|~!$]|:(?=//)|^[-+]")


def prose(text: str) -> str:
    """One line. Source text that our messages quote in backticks is shown as code."""
    pieces = _CODE_SPAN.split(re.sub("`(?=`)", "` ", " ".join(text.split())))
    return "".join(
        piece if position % 2 else _SPECIAL.sub(r"\\\g<0>", piece) for position, piece in enumerate(pieces)
    )


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
