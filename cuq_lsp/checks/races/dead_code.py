"""Turns the question whether any thread can reach an access into one for the race prover."""

from collections.abc import Collection
from dataclasses import replace
from typing import assert_never

from cuq_lsp.kernel.expr import ZERO, Var, Wrap
from cuq_lsp.kernel.program import Buffer, Kernel, Space
from cuq_lsp.kernel.stmt import (
    Access,
    Assign,
    Assume,
    Block,
    Exit,
    Fence,
    Havoc,
    If,
    Load,
    Loop,
    Meet,
    Operate,
    Return,
    Stmt,
    Store,
    Unsupported,
    Update,
)
from cuq_lsp.kernel.walk import assigned, by_site, rewrite

_MEETING_BITS = 128  # more than any meeting gives


def racing_if_reached(kernel: Kernel, sites: Collection[int]) -> Kernel:
    """Race-free only if no thread that has company reaches these accesses, whatever it reads on the way.

    Every thread reads one cell and they write it. Nothing else touches memory or orders anything.
    """
    cell = Access(0, ZERO, 1)

    def isolated(stmt: Stmt) -> tuple[Stmt, ...]:
        match stmt:
            case Load(site) | Store(site) | Update(site) if site in sites:
                return (Store(site, cell, ZERO),)
            case Load(site, target, access) | Update(site, target, access):
                return (Havoc(site, target, 8 * access.width),)
            case Meet(site, target=int(target)):
                return Havoc(site, target, _MEETING_BITS), Assign(
                    target, Wrap(_MEETING_BITS, True, Var(target))
                )
            case Store() | Meet() | Fence() | Operate():
                return ()
            case Assign() | Assume() | Havoc() | Unsupported() | If() | Loop() | Block() | Exit() | Return():
                return (stmt,)
            case _:
                assert_never(stmt)

    read = Load(max(by_site(kernel.body)) + 1, max(assigned(kernel.body), default=0) + 1, cell)
    body = (read, *rewrite(kernel.body, isolated))
    return replace(kernel, buffers=(Buffer(Space.GLOBAL),), body=body, initially=())
