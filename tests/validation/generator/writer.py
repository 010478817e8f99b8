"""The state of one program that is being written: its random source, its names and its items.

A *topic* is a function that takes a `Writer`, declares items, and returns a `u32` expression. That may
use `a` and `b`, two `u32` values that are in scope everywhere. It never panics or has undefined behaviour.
"""

import random
from collections import Counter
from contextlib import contextmanager
from functools import reduce

PRELUDE = "use ::core::{cell::Cell, convert::Infallible, iter, marker::PhantomData, mem, num, ops, ptr};"
PARAMETERS = "a: u32, b: u32"


class Writer:
    def __init__(self, seed, topics=None):
        self.random = random.Random(seed)
        self.items = []
        self.topics_used = []
        self._seed = seed
        self._topics = topics or {}
        self._names = Counter()
        self._depth = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, fewest, most):
        return range(self.random.randint(fewest, most))

    def small(self):
        return self.random.randint(1, 99)

    def name(self, stem):
        """It ends in the seed, so that programs in one file are not namesakes by accident."""
        self._names[stem] += 1
        return f"{stem}{self._names[stem]}_{self._seed}"

    def declare(self, *items):
        self.items += items

    def inlining(self):
        return self.pick("", "#[inline(never)] ", "#[inline(never)] ", "#[inline] ")

    def function(self, signature, body, stem="f"):
        """Declares `fn NAME{signature} {{ body }}` and returns its name."""
        name = self.name(stem)
        self.declare(f"{self.inlining()}pub fn {name}{signature} {{ {body} }}")
        return name

    def choose_topic(self, excluded=None):
        topics = [topic for topic in self._topics if topic is not excluded]
        return self.random.choices(topics, [self._topics[topic] for topic in topics])[0]

    def write(self, topic):
        self.topics_used.append(topic.__name__)
        self._depth += 1
        expression = topic(self)
        self._depth -= 1
        return expression

    def operand(self):
        """A `u32`, which now and then is a whole topic."""
        if self._topics and self._depth < 2 and self.chance(0.04):
            return self.write(self.choose_topic())
        return self.pick(
            "a", "b", f"(a ^ {self.small()})", f"(b >> {self.small() % 9})", f"{self.small()}u32"
        )

    def condition(self):
        return f"({self.pick('a', 'b')} & {1 << self.random.randrange(32)} {self.pick('==', '!=')} 0)"

    def index(self, length):
        """A `usize` below `length`."""
        computed = f"(({self.pick('a', 'b')} >> {self.small() % 16}) % {length}) as usize"
        return self.pick(f"({computed})", f"{self.random.randrange(length)}usize")

    @contextmanager
    def scope(self):
        """Collects items apart, and names them from the start again, so that two scopes hold namesakes."""
        outer = self.items, self._names
        self.items, self._names = [], Counter()
        yield self.items
        self.items, self._names = outer


def mix(*values):
    """One `u32` that depends on each of the values, and on their order."""
    return (
        reduce(lambda left, right: f"(u32::wrapping_mul({left}, 31) ^ {right})", values) if values else "0u32"
    )


def block(*lines):
    """In parentheses, so that it may stand anywhere."""
    return "({\n" + "\n".join(lines) + "\n})"


def unsafe(expression):
    return f"(unsafe {{ {expression} }})"


def listed(parts):
    """With a trailing comma, as a tuple of one needs."""
    return "".join(f"{part}, " for part in parts).rstrip()
