"""What the readers of IR raise."""


class IrError(Exception):
    """IR, debug information or a symbol in a form that is not known."""
