"""One buffer for all the allocations that an array of pointers leads to.

An offset is the pointer's value times `ALLOCATION_STRIDE`, plus the offset within its allocation. So equal
pointers reach the same cells, and different ones never do.
"""

ALLOCATION_STRIDE = 1 << 96  # more than any sum of indices


def within_allocation(offset: int) -> int:
    """The offset itself, in any other buffer."""
    return (offset + ALLOCATION_STRIDE // 2) % ALLOCATION_STRIDE - ALLOCATION_STRIDE // 2
