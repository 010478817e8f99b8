"""The control flow of the kernel language, for interpreters of one thread."""

from cuq_lsp.kernel import stmt


def executed(body, value_of):
    """Yields each plain statement when its turn comes, and a loop before each trip.

    Returns the jump that left the body, if one did.
    """
    for each in body:
        jump = None
        match each:
            case stmt.If(_, condition, then, otherwise):
                jump = yield from executed(then if value_of(condition) else otherwise, value_of)
            case stmt.Loop(_, trip):
                while not jump:
                    yield each
                    jump = yield from executed(trip, value_of)
            case stmt.Block(label, inner):
                jump = yield from executed(inner, value_of)
                jump = None if jump == stmt.Exit(label) else jump
            case stmt.Exit() | stmt.Return():
                jump = each
            case _:
                yield each
        if jump:
            return jump
    return None
