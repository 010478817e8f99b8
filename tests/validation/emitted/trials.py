"""Small random launches that a kernel's assumptions allow, in the terms of both sides."""

import re
from dataclasses import dataclass
from math import prod

from cuq_lsp.kernel.evaluate import evaluate, launch_value, wrap
from cuq_lsp.kernel.expr import Binary, Const, Geometry, Op, Param, Special
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Launch, Thread
from cuq_lsp.kernel.walk import subexpressions
from tests.validation.ptx.actions import NotModelled
from tests.validation.ptx.thread import argument_address

_MOST_THREADS = 1024
_MOST_DRAWS = 5000
_BLOCKS = ((2, 5, 8, 32, 33, 64), (1, 2, 3), (1, 2))
_GRIDS = ((1, 2, 3), (1, 2), (1, 2))
_NUMBERS = (0, 1, 2, 3, 4, 7, 8, 16, 33, 64, 100)
# What the words of a buffer may hold at launch.
_CONTENTS = (
    tuple(range(8)),
    tuple(to_bits(n / 4, 32) for n in range(-9, 9)),
    (0,),
    (0, 1, 99, 2**31, 2**32 - 1),
)


@dataclass(frozen=True)
class Trial:
    launch: Launch
    parameters: tuple[bytes, ...]  # for the PTX
    pointers: tuple[str, ...]  # the buffer of each pointer argument
    words: tuple[int, ...]


def trial_of(lowered, source, entry, random, number):
    buffers = {origin.name for origin in lowered.buffer_origins}
    pointers = tuple(each.name for each in source.parameters if each.name in buffers)
    addresses = {name: argument_address(at) for at, name in enumerate(pointers)}
    launch = _launch(lowered, addresses, random)
    values = dict(zip(lowered.param_names, launch.arguments, strict=True)) | addresses
    names = [each.name for each in source.parameters]
    if len(names) != len(entry.parameters) or any(name not in values for name in names):
        raise NotModelled("an argument that is no number, pointer or slice")
    parameters = []
    for name, parameter in zip(names, entry.parameters, strict=True):
        # A slice is one parameter of two words. The length that a comment gives a pointer is not passed.
        words = (name, f"{name}.len()") if parameter.size == 16 and name in pointers else (name,)
        width = parameter.size // len(words)
        parameters.append(b"".join((values[word] % 256**width).to_bytes(width, "little") for word in words))
    return Trial(launch, tuple(parameters), pointers, _CONTENTS[number % len(_CONTENTS)])


def _launch(lowered, addresses, random):
    kernel = lowered.kernel
    pinned = {
        each.left: each.right.value
        for each in kernel.requires
        if isinstance(each, Binary) and each.op is Op.EQ and isinstance(each.right, Const)
    }
    named = [
        part.value for each in kernel.requires for part in subexpressions(each) if isinstance(part, Const)
    ]
    for index, name in enumerate(lowered.param_names):
        if address := re.fullmatch(r"(\w+) as usize(?: / (\d+))?", name):
            pinned[Param(index)] = addresses.get(address[1], 0) // int(address[2] or 1)

    def draw(leaf, choices, is_late):
        return pinned[leaf] if leaf in pinned else random.choice([*choices, *named * is_late])

    for attempt in range(_MOST_DRAWS):
        is_late = attempt > _MOST_DRAWS // 10
        grid, block = (
            tuple(draw(Special(geometry, axis), sizes[axis], is_late) for axis in range(3))
            for geometry, sizes in ((Geometry.GRID_DIM, _GRIDS), (Geometry.BLOCK_DIM, _BLOCKS))
        )
        drawn = [(param, draw(Param(index), _NUMBERS, is_late)) for index, param in enumerate(kernel.params)]
        arguments = (
            to_bits(n / 4, param.bits) if param.is_float else wrap(param.bits, param.signed, n)
            for param, n in drawn
        )
        launch = Launch(grid, block, tuple(arguments))
        if 0 < prod(grid) * prod(block) <= _MOST_THREADS * (1 + 3 * is_late) and _is_allowed(kernel, launch):
            return launch
    raise NotModelled("assumptions that allow no small launch")


def _is_allowed(kernel, launch):
    return all(
        evaluate(each, lambda leaf: launch_value(leaf, launch, Thread(0, 0))) for each in kernel.requires
    )
