import random
from itertools import count

import pytest

from cuq_lsp.kernel import stmt, walk
from cuq_lsp.kernel.evaluate import evaluate, launch_value, wrap
from cuq_lsp.kernel.expr import Const, Var
from cuq_lsp.kernel.floats import to_bits
from cuq_lsp.kernel.program import Buffer, Launch, Space, Thread
from cuq_lsp.lower.ptx import Address, from_llvm_template, from_rust_template, lower_ptx
from tests.support.build import strong

POINTER = Address(0, Const(8))


class Recorder:
    """A host with one global buffer."""

    shows_operands, marks_registers, cluster, mapped = False, False, None, frozenset()

    def __init__(self):
        self.register, self.unfollowed = count(1).__next__, []
        self.body, self.operations, self.buffers = [], [], [Buffer(Space.GLOBAL)]
        self.emit, self.buffer = self.body.append, self.buffers.__getitem__
        self.lookup = {}.get

    def site(self, operation, ptx="", attributes=None):
        self.operations.append(operation)
        return len(self.operations) - 1

    def declare(self, variable, in_braces):
        self.buffers.append(Buffer(Space.SHARED, variable.size))
        return len(self.buffers) - 1


class Run(Recorder):
    """Lowers a template whose operand 0 is its output, and runs it in one thread."""

    def __init__(self, template, *inputs, rank=0, reads=()):
        super().__init__()
        values = {n: Const(x) if isinstance(x, int) else x for n, x in enumerate(inputs, 1)}
        self.output = lower_ptx(self, template, values, {0})[0]
        self.rank, self.reads, self.registers, self.events = rank, iter(reads), {}, []
        self.execute(self.body)

    @property
    def result(self):
        return wrap(32, False, self.value(self.output))

    def value(self, expr):
        launch = Launch((1, 1, 1), (8, 8, 2), ())
        return evaluate(
            expr,
            lambda leaf: (
                self.registers[leaf.index]
                if isinstance(leaf, Var)
                else launch_value(leaf, launch, Thread(0, self.rank))
            ),
        )

    def execute(self, body):
        """Gives the label of the block being left, if any."""
        for each in body:
            if (label := self.step(each)) is not None:
                return label
        return None

    def step(self, each):
        match each:
            case stmt.Assign(target, value):
                self.registers[target] = self.value(value)
            case stmt.Havoc(_, target):
                self.registers[target] = 0xBAD
            case stmt.If(_, condition, then, otherwise):
                return self.execute(then if self.value(condition) else otherwise)
            case stmt.Loop(_, body):
                while (label := self.execute(body)) is None:
                    pass
                return label
            case stmt.Block(label, body):
                return None if (left := self.execute(body)) == label else left
            case stmt.Exit(label):
                return label
            case _:
                if walk.target_of(each):
                    self.registers[each.target] = next(self.reads, 0)
                self.events.append(walk.map_expressions(each, lambda expr: Const(self.value(expr))))
        return None


@pytest.mark.parametrize(
    ("template", "inputs", "expected"),
    [
        ("add.u32 $0, $1, 3;", [2**32 - 1], 2),
        ("sub.s32 $0, $1, -0x10;", [1], 17),
        ("mul.hi.s32 $0, $1, $2;", [-(2**31), 4], 2**32 - 2),
        ("mad.lo.u32 $0, $1, 010, 0b11;", [2], 19),
        ("shr.s32 $0, $1, 99;", [2**31], 2**32 - 1),
        ("shl.b32 $0, $1, 32;", [1], 0),
        ("div.s32 $0, $1, 2;", [-7], 2**32 - 3),
        ("not.b32 $0, $1;", [1], 2**32 - 2),
        ("clz.b32 $0, $1;", [255], 24),
        ("cvt.s32.s8 $0, $1;", [0x180], 2**32 - 128),
        ("add.f32 $0, $1, 0f3F800000;", [to_bits(1.5, 32)], to_bits(2.5, 32)),
        ("{ .reg .pred p; setp.gt.s32 p, $1, -1; selp.u32 $0, 5, 6, p; }", [0], 5),
        ("{ .reg .pred p; setp.gt.u32 p, $1, -1; mov.u32 $0, 1; @!p mov.u32 $0, 2; }", [0], 2),
        (".reg .b32 r<2>; mov.b64 {r0, r1}, $1; mov.b32 $0, r1; // high half", [7 << 32], 7),
        ("mov.b32 $0, {$1, $2};", [1, 2], 0x20001),
        ("ex2.approx.f32 $0, $1;", [1], 0xBAD),
        ("add.sat.s32 $0, $1, 1;", [1], 0xBAD),
        ("mov.u32 $0, %smid;", [], 0xBAD),
        ("mov.b32 $0, 0fFFC00000;", [], 0xBAD),
        ("mul.rn.f32 $0, $1, $1;", [to_bits(1.5, 32)], to_bits(2.25, 32)),
        ("mul.f32 $0, $1, $1;", [to_bits(1.5, 32)], 0xBAD),
        ("cvt.u32.u64 $0, $1;", [POINTER], 0xBAD),
    ],
)
def test_arithmetic(template, inputs, expected):
    run = Run(template, *inputs)
    assert (run.result, run.events) == (expected, [])


@pytest.mark.parametrize(
    ("register", "expected"),
    [("%laneid", 3), ("%tid.y", 4), ("%tid.z", 1), ("%lanemask_lt", 7), ("%lanemask_gt", 0xFFFFFFF0)],
)
def test_special_registers(register, expected):
    assert Run(f"mov.u32 $0, {register};", rank=99).result == expected


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("ld.global.nc.L2::128B.u32 $0, [$1];", None),
        ("ld.volatile.u32 $0, [$1];", strong("relaxed", "sys")),
        ("ld.acquire.gpu.global.u32 $0, [$1];", strong("acquire")),
        ("st.global.release.cta.u32 [$1], 1;", strong("release", "cta")),
        ("atom.global.add.u32 $0, [$1], 1;", strong("relaxed")),
        ("atom.acq_rel.sys.exch.b32 _, [$1], 1;", strong("acq_rel", "sys")),
        ("red.release.cta.add.u32 [$1], 1;", strong("release", "cta")),
    ],
)
def test_qualifiers_of_accesses(template, expected):
    (event,) = Run(template, POINTER).events
    assert event.access == stmt.Access(0, Const(8), 4, expected, alignment=4)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("membar.gl;", strong("sc")),
        ("fence.cta;", strong("acq_rel", "cta")),
        ("fence.sc.sys;", strong("sc", "sys")),
        ("fence.acquire.gpu;", strong("acquire")),
    ],
)
def test_fences(template, expected):
    assert [event.strong for event in Run(template).events] == [expected]


@pytest.mark.parametrize(
    ("operation", "old", "new"),
    [
        ("cas.b32 $0, [$1], 4, 9", 4, 9),
        ("cas.b32 $0, [$1], 4, 9", 5, 5),
        ("inc.u32 $0, [$1], 4", 4, 0),
        ("dec.u32 $0, [$1], 4", 0, 4),
        ("min.s32 $0, [$1], 4", 2**32 - 1, 2**32 - 1),
        ("add.u32 $0, [$1], -1", 1, 0),
    ],
)
def test_atomic_updates(operation, old, new):
    run = Run(f"atom.{operation};", POINTER, reads=[old])
    assert (run.result, run.events[0].value) == (old, Const(new))


def test_a_vector_access_is_one_access_for_each_element():
    run = Run("st.v4.u16 [$1 - 4], {1, 2, $2, 4};", POINTER, 3)
    assert [(each.access.offset.value, each.value.value) for each in run.events] == [
        (4, 1),
        (6, 2),
        (8, 3),
        (10, 4),
    ]
    assert len({each.site for each in run.events}) == 4


def test_addresses_survive_arithmetic_and_accesses_to_shared_arrays_are_bounded():
    template = """.shared .align 4 .f32 tile[4][2 * 2];
        .reg .u32 a; mov.u32 a, tile; mad.lo.u32 a, $1, 4, a; ld.shared.f32 $0, [a + 4];"""
    for index, inside in ((14, 1), (15, 0)):
        bounds, load = Run(template, index).events
        assert (bounds.condition, load.access) == (
            Const(inside),
            stmt.Access(1, Const(4 * index + 4), 4, None, 4),
        )


def test_a_shared_address_wraps_over_several_additions():
    template = """.shared .b8 s[16]; .reg .u32 a;
        mov.u32 a, s; add.u32 a, a, $1; add.u32 a, a, $1; st.shared.u32 [a + 0xfffffffc], 1;"""
    assert Run(template, 2**31 + 4).events[-1].access.offset == Const(4)


@pytest.mark.parametrize(
    ("mode", "operand", "control", "lane", "source"),
    [
        ("down", 4, 31, 3, 7),
        ("down", 4, 31, 30, 30),
        ("up", 4, 0, 3, 3),
        ("up", 4, 0x1000, 21, 17),
        ("up", 4, 0x1000, 19, 19),
        ("bfly", 1, 31, 6, 7),
        ("idx", 2, 0x181F, 13, 10),
    ],
)
def test_shuffle_lanes(mode, operand, control, lane, source):
    (meet,) = Run(f"shfl.sync.{mode}.b32 $0, 7, {operand}, {control}, -1;", rank=lane).events
    assert (meet.lane, meet.mask, meet.offer) == (Const(source), Const(2**32 - 1), Const(7))


@pytest.mark.parametrize(
    ("template", "mask", "collective"),
    [
        ("bar.sync 0;", None, "sync"),
        ("barrier.cta.sync.aligned 0;", None, "sync"),
        ("bar.red.popc.u32 $0, 0, $1;", None, "sum"),
        ("bar.warp.sync 0xff;", Const(255), "sync"),
        ("vote.sync.ballot.b32 $0, !$1, 3;", Const(3), "ballot"),
        ("match.any.sync.b32 $0, $1, 3;", Const(3), "match"),
        ("redux.sync.max.s32 $0, $1, 3;", Const(3), "max"),
    ],
)
def test_meetings(template, mask, collective):
    (meet,) = Run(template, 1).events
    assert (meet.mask, meet.collective.value) == (mask, collective)


def test_a_spin_loop_with_branches_both_ways():
    template = """{ .reg .pred p; .reg .u32 seen; mov.u32 $0, 0;
        again: ld.acquire.gpu.u32 seen, [$1]; setp.eq.u32 p, seen, 1; @p bra done;
        setp.eq.u32 p, seen, 0; @p bra skip; add.u32 $0, $0, seen; skip: nanosleep.u32 20; bra again;
        done: fence.sc.gpu; }"""
    run = Run(template, POINTER, reads=[5, 0, 6, 1])
    assert (run.result, [type(event) for event in run.events]) == (11, [stmt.Load] * 4 + [stmt.Fence])


@pytest.mark.parametrize(("count", "total"), [(0, 0), (1, 1), (4, 10)])
def test_a_loop_whose_test_stands_at_its_end(count, total):
    template = """{ .reg .pred p; .reg .u32 i; mov.u32 $0, 0; mov.u32 i, 0; bra test;
        body: add.u32 i, i, 1; add.u32 $0, $0, i; test: setp.lt.u32 p, i, $1; @p bra body; }"""
    assert Run(template, count).result == total


@pytest.mark.parametrize(
    ("template", "named"),
    [
        ("{ .reg .pred p; bar.red.or.pred p, 1, p; }", "named or counted"),
        ("bar.arrive 0;", "bar.arrive"),
        ("st.u32 [$1], 1; barrier.cluster.wait;", "cluster = 2"),
        ("fence.sc.gl;", "fence.sc.gl"),
        ("atom.acqrel.gpu.add.u32 $0, [$1], 1;", "acqrel"),
        ("ld.acquire.u32 $0, [$1];", "not valid"),
        ("ld.shared.u32 $0, [$1];", "on global memory"),
        ("ld.u32 $0, [$2];", "could not be traced"),
        ("shfl.down.b32 $0, 1, 1, 31;", "shfl.down"),
        ("cvta.shared.u64 $0, elsewhere;", "elsewhere"),
        ("{ .reg .pred p; @p bra inside; top: mov.u32 $0, 1; inside: @p bra top; }", "enters a loop midway"),
        ("top: top: bra top;", "a label twice"),
        ("bra elsewhere;", "a label of other code"),
        ("add.u32 $2, $2, 1;", "only an input"),
        ("{ .reg .b32 %r<3>; mov.u32 %r1, 0; mov.u32 $0, $2; }", "may hide an operand"),
        ("st.u32 [$1] 1", "could not be read"),
    ],
)
def test_what_is_not_modelled_is_named(template, named):
    run = Run(template, POINTER, 5)
    (event,) = run.events
    assert isinstance(event, stmt.Unsupported)
    assert named in run.operations[event.site]


def test_templates():
    assert from_rust_template("{{ x[{1}]; mov {0}, {2:r}; }}", {1: 64}) == "{ x[64]; mov $0, $2; }"
    assert from_llvm_template("mov.u32 ${0}, %%laneid;") == "mov.u32 $0, %laneid;"


def test_damaged_text_never_crashes():
    pieces = """{ .reg .pred p ; .reg .b32 r<2> ; .shared .align 4 .b8 s [ 16 ] ; top : setp.ne.u32 p , $2 , 0
        ; @ p ld.acquire.gpu.v2.u32 { r0 , r1 } , [ $1 + 4 ] ; atom.cas.b32 $0 , [ s ] , 0f00000000 , 1.5 ;
        shfl.sync.up.b32 r0 | p , r1 , 1 , 0 , -1 ; mad.wide.u32 $0 , r0 , 4 , $1 ; mov.b64 { r0 , r1 } , $2 ;
        bar.red.or.pred p , 0 , ! p ; cvt.u16.u32 r0 , s ; @ ! p bra top ; }""".split()  # noqa: SIM905
    chance, supported = random.Random(1), 0
    for _ in range(1500):
        damaged = list(pieces)
        for _ in range(chance.randrange(3)):
            position = chance.randrange(len(damaged))
            damaged[position : position + chance.randrange(3)] = chance.sample(pieces, chance.randrange(2))
        host = Recorder()
        assert lower_ptx(host, " ".join(damaged), {1: POINTER, 2: None}, {0}).keys() == {0}
        supported += not any(isinstance(each, stmt.Unsupported) for each in host.body)
    assert 0 < supported < 1500
