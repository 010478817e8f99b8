"""A cache for what is worked out from a file's text."""

import functools
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")
_TEXTS_PER_FILE = 3  # as saved, with a fix that is being tried, and with macros expanded


def keep_recent(files: int) -> Callable[[Callable[[str, str], _T]], Callable[[str, str], _T]]:
    """Caches a function of a path and its text. Saving one file again and again takes no more memory."""

    def decorate(compute: Callable[[str, str], _T]) -> Callable[[str, str], _T]:
        @functools.lru_cache(maxsize=files)
        def for_file(path: str) -> Callable[[str], _T]:
            return functools.lru_cache(maxsize=_TEXTS_PER_FILE)(functools.partial(compute, path))

        return lambda path, text: for_file(path)(text)

    return decorate
