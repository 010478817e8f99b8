"""The ways in which one statement can break memory safety."""

from enum import Enum


class Aspect(Enum):
    START = "start"  # the access lies before its buffer
    END = "end"
    ALIGNMENT = "alignment"
    ASSERTION = "assertion"
