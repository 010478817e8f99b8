"""Turns a reducible graph into blocks, loops and branches without copying any statement.

The method is that of Ramsey, "Beyond Relooper" (ICFP 2022): a node with several ways in follows a
`Block` that its immediate dominator opens. Here what comes after a loop is also placed after it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count, pairwise

from cuq_lsp.kernel.expr import ZERO, Expr
from cuq_lsp.kernel.stmt import Assign, Assume, Block, Body, Exit, Havoc, If, Loop, Meet, Return, Stmt
from cuq_lsp.kernel.walk import never_ends, statements
from cuq_lsp.lower.errors import CannotLower
from cuq_lsp.lower.output.graph import Branch, Node, Stop, successors
from cuq_lsp.mir.flow import Graph

MAX_NESTING = 120
_DEEPEST_ELSE = 24  # below this, the arms of a long `match` stand in a row and each jumps past the others
_SHORT = 12  # nodes; the longer rest of a kernel does not go into an `else`
_RETURN = Return()


def structure(
    entry: Node, leave: Return | Exit = _RETURN, new_label: Callable[[], int] | None = None
) -> Body:
    """`leave` goes where a node without a successor does. By default, labels count from 0."""
    _tidy(entry)
    return tuple(
        _Structure(Graph(entry, successors), leave, new_label or count().__next__).tree(entry, None, 0)
    )


def _tidy(entry: Node) -> None:
    """Skips empty nodes, makes a branch to a panic an assumption, and joins straight runs."""
    for node in reversed(Graph(entry, successors).order):
        if isinstance(node.end, Branch):
            _tidy_branch(node, node.end)
        if isinstance(node.end, Node):
            node.end = _skip_empty(node.end)
            if stop := _silent_stop(node.end):
                node.end = stop
    graph = Graph(entry, successors)
    absorbed = set()
    for node in graph.order:
        while node not in absorbed and isinstance(node.end, Node) and len(graph.predecessors[node.end]) == 1:
            absorbed.add(node.end)
            node.code += node.end.code
            node.end = node.end.end


def _tidy_branch(node: Node, branch: Branch) -> None:
    then, otherwise = _skip_empty(branch.then), _skip_empty(branch.otherwise)
    for stopping, condition, other in (
        (otherwise, branch.condition, then),
        (then, branch.negated, otherwise),
    ):
        if stop := _silent_stop(stopping):
            node.code.append(Assume(stop.site, condition, stop.because))
            node.end = other
            return
    same = then is otherwise
    node.end = then if same else Branch(branch.site, branch.condition, branch.negated, then, otherwise)


def _skip_empty(node: Node) -> Node:
    while not node.code and isinstance(node.end, Node) and node.loop_site is None:
        node = node.end
    return node


def _silent_stop(node: Node) -> Stop | None:
    """The stop that a node comes to without doing anything that another thread could notice."""
    return node.end if isinstance(node.end, Stop) and _is_silent(node) else None


def _is_silent(node: Node) -> bool:
    return all(isinstance(stmt, Assign | Havoc | Assume) for stmt in node.code)


def _is_return(node: Node) -> bool:
    return node.end is None and not node.code


class _Structure:
    """Throughout, `after` is the node reached by falling off the end of the code, or None for a return."""

    def __init__(self, graph: Graph[Node], leave: Return | Exit, new_label: Callable[[], int]) -> None:
        self._graph, self._leave = graph, leave
        self._joins: dict[Node, list[Node]] = defaultdict(list)  # by immediate dominator
        self._exits: dict[Node, list[Node]] = defaultdict(list)  # by the header of the loop that they leave
        self._placed: set[Node] = set()
        self._labels = defaultdict[tuple[Node, bool], int](new_label)
        self._uses: Counter[int] = Counter()
        self._open_loops: set[Node] = set()
        self._dominated = dict.fromkeys(graph.order, 1)  # how many nodes each one dominates
        self._place_nodes()

    def tree(self, start: Node, after: Node | None, depth: int) -> list[Stmt]:
        """The code of a node and of all that it dominates."""
        if depth > MAX_NESTING:
            raise CannotLower(f"its branches and loops are nested more than {MAX_NESTING} deep")
        code: list[Stmt] = []
        node: Node | None = start
        while node is not None:
            entering = node in self._graph.loops and node not in self._open_loops
            followers = self._exits[node] if entering else self._joins[node]
            inner: list[Stmt] = [] if followers else code
            following = followers[0] if followers else after
            if entering:
                inner.append(self._loop(node, depth + 1))
                node = None
            else:
                code += node.code
                node = self._end(node, following, inner, depth + 1)
            if followers:
                if node is not None:
                    inner += self.tree(node, following, depth + 1)
                code += self._chain(inner, followers, depth + 1)
                node = followers[-1]
        return code

    def _chain(self, code: list[Stmt], followers: list[Node], depth: int) -> list[Stmt]:
        """Closes a block before each follower, and adds the code of all but the last."""
        for follower, following in pairwise(followers):
            code = self._block(follower, code) + self.tree(follower, following, depth)
        return self._block(followers[-1], code)

    def _loop(self, header: Node, depth: int) -> Stmt:
        assert header.loop_site is not None
        self._open_loops.add(header)
        body = self._block(header, self.tree(header, header, depth))
        self._open_loops.remove(header)
        return Loop(header.loop_site, tuple(body))

    def _end(self, node: Node, after: Node | None, code: list[Stmt], depth: int) -> Node | None:
        """Adds how the node ends, and gives the node whose code comes next, if any does."""
        if isinstance(node.end, Stop):
            code.append(Assume(node.end.site, ZERO, node.end.because))
        elif node.end is None:
            code += [self._leave] if after else []
        elif isinstance(node.end, Branch):
            return self._branch(node.end, after, code, depth)
        else:
            return self._go(node.end, after, code)
        return None

    def _go(self, target: Node, after: Node | None, code: list[Stmt]) -> Node | None:
        if not self._needs_jump(target):
            return target
        if target is not after and (after or not _is_return(target)):
            code.append(self._jump(target))
        return None

    def _branch(self, branch: Branch, after: Node | None, code: list[Stmt], depth: int) -> Node | None:
        arms = [(branch.condition, branch.then), (branch.negated, branch.otherwise)]
        for (condition, target), (_, other) in (arms, arms[::-1]):
            if self._needs_jump(target) and target is not after:
                code.append(If(branch.site, condition, (self._jump(target),)))
                return self._go(other, after, code)
        (condition, small), (negated, large) = sorted(arms, key=lambda arm: self._size(arm[1], after))
        first = self._arm(small, after, depth)
        is_early = after is None and not _meets(first) and self._size(large, after) > _SHORT
        if is_early and not never_ends(first):
            first.append(self._leave)
        if depth > _DEEPEST_ELSE and not never_ends(first):
            first.append(self._jump(after) if after else self._leave)
        if never_ends(first):
            code.append(If(branch.site, condition, tuple(first)))
            return self._go(large, after, code)
        second = self._arm(large, after, depth)
        built = [(condition, first), (negated, second)]
        code += _two_way(
            branch.site, built if small is branch.then else built[::-1], None if after else self._leave
        )
        return None

    def _size(self, target: Node, after: Node | None) -> int:
        return 0 if target is after else self._dominated[target]

    def _arm(self, target: Node, after: Node | None, depth: int) -> list[Stmt]:
        return [] if target is after else self.tree(target, after, depth)

    def _needs_jump(self, target: Node) -> bool:
        return target in self._placed or target in self._open_loops or _is_return(target)

    def _jump(self, target: Node) -> Stmt:
        if _is_return(target):
            return self._leave
        label = self._labels[target, target in self._open_loops]
        self._uses[label] += 1
        return Exit(label)

    def _block(self, target: Node, code: list[Stmt]) -> list[Stmt]:
        """Puts a block around the code, from the first statement that jumps to the target."""
        label = self._labels.get((target, target in self._open_loops))
        if label is None:
            return code
        start, missing = len(code), self._uses[label]
        while missing:
            start -= 1
            missing -= sum(
                isinstance(each, Exit) and each.label == label for each in statements((code[start],))
            )
        return [*code[:start], Block(label, tuple(code[start:]))]

    def _place_nodes(self) -> None:
        graph = self._graph
        dominators: dict[Node, Node] = {}
        loops: dict[Node, list[Node]] = defaultdict(list)  # the headers around a node, outermost first
        for header, members in graph.loops.items():
            for member in members:
                loops[member].append(header)
        for node in graph.order[1:]:
            ways_in = [
                each for each in graph.predecessors[node] if graph.position[each] < graph.position[node]
            ]
            dominator = dominators[node] = self._common_dominator(ways_in, dominators)
            left = [header for header in loops[dominator] if header not in loops[node]]
            if _is_return(node):
                continue
            brief = _is_silent(node) and not isinstance(node.end, Branch) and node not in graph.loops
            if left and len(ways_in) == 1 and brief:
                loops[node] = loops[dominator]  # a few assignments on the way out stay inside the loop
            elif left or len(ways_in) > 1:
                (self._exits[left[0]] if left else self._joins[dominator]).append(node)
                self._placed.add(node)
        for node in graph.order[:0:-1]:
            self._dominated[dominators[node]] += self._dominated[node]

    def _common_dominator(self, nodes: list[Node], dominators: dict[Node, Node]) -> Node:
        common, *others = nodes
        for other in others:
            while other is not common:
                if self._graph.position[other] > self._graph.position[common]:
                    other = dominators[other]
                else:
                    common = dominators[common]
        return common


def _two_way(site: int, arms: list[tuple[Expr, list[Stmt]]], leave: Stmt | None) -> list[Stmt]:
    """An arm that leaves is not followed by `else`, so an early return puts no barrier in a branch."""
    for (condition, code), (_, other) in (arms, arms[::-1]):
        if leave and _meets(other) and not _meets(code) and not never_ends(code):
            return [If(site, condition, (*code, leave)), *other]
        if never_ends(code):
            return [If(site, condition, tuple(code)), *other]
    (condition, code), (_, other) = arms if arms[0][1] else arms[::-1]
    return [If(site, condition, tuple(code), tuple(other))]


def _meets(code: list[Stmt]) -> bool:
    return any(isinstance(stmt, Meet) for stmt in statements(tuple(code)))
