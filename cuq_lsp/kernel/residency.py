"""Which blocks of a launch start, however long the others take. Mirrors `coq/Kernel/Progress.v`."""

from enum import IntEnum


class Residency(IntEnum):
    """Each promises more than the one before."""

    ANY_ORDER = 0
    IN_ORDER = 1  # none starts before those with lower numbers
    TOGETHER = 2
