import pytest

from cuq_lsp.rust.host.launches import find_launches
from cuq_lsp.rust.index import SourceIndex

OPEN = (None, None, None)
CONFIG = "LaunchConfig { grid_dim: (2, 1, 1), block_dim: (64, 1, 1), shared_mem_bytes: 0 }"
STATED = ((64, 1, 1), (2, 1, 1))


def launches(host):
    text = (
        f"const TILE: u32 = 1 << 4;\nmod gpu {{ pub const WARP: u32 = 0x20; }}\nfn host(n: u32) {{ {host} }}"
    )
    return [
        (each.block, each.grid) for each in find_launches({"map": 1}, SourceIndex({"/main.rs": text}))["map"]
    ]


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (f"m.map(&stream, {CONFIG}, &x);", STATED),
        (f"let c = {CONFIG}; unsafe {{ m.map::<f32>(&stream, c) }};", STATED),
        (f"let c = {CONFIG}; m.map_async(c);", STATED),
        (f"let c = {CONFIG}; cuda_launch! {{ kernel: gpu::map, config: c, args: [x] }};", STATED),
        (f"cuda_launch! {{ kernel: map, stream: s, config: {CONFIG} }};", STATED),
        ("let p = m.prepare_map(LaunchConfig1D::new(2, 2 * gpu::WARP, 0))?; m.map(&s, &p, x);", STATED),
        (
            "const N: usize = 1_000; m.map(&s, LaunchConfig::for_num_elems(N as u32));",
            ((256, 1, 1), (4, 1, 1)),
        ),
        (f"let run = |c| m.map(&s, c); run({CONFIG});", STATED),
        (f"fn run(c: LaunchConfig) {{ m.map(&s, c) }} run({CONFIG}); self::run({CONFIG});", STATED),
        (
            f"fn with(c: LaunchConfig, f: impl Fn()) {{ f(1, c) }} with({CONFIG}, |_, c| m.map(&s, c));",
            STATED,
        ),
        (f"let all = [gpu::LoadedModule::map]; let one = all[n]; one(m, &s, {CONFIG}, x);", STATED),
        (f"gpu::LoadedModule::map(m, &s, {CONFIG}, x);", STATED),
        ("keep(gpu::LoadedModule::map);", (OPEN, OPEN)),
        (f"fn go(f: F) {{ f(m, &s, {CONFIG}, x) }} go(LoadedModule::map as F); g(m, &s, c, x);", STATED),
        (f"KernelVariant::new(0, LoadedModule::map, 1); (*v.entry())(m, &s, {CONFIG}, x);", STATED),
        (f"use gpu::LoadedModule as M; type N = M; <N>::map(m, &s, {CONFIG}, x); Option::map(a, b);", STATED),
        (f"impl LoadedModule {{ fn go(&self) {{ Self::map(self, &s, {CONFIG}, x) }} }}", STATED),
        (f"keep(LoadedModule::map); let g = |a, b, c, d| 1; g(m, &s, {CONFIG}, x);", (OPEN, OPEN)),
        *(
            (f"let f = LoadedModule::map; f(m, &s, {CONFIG}, x); {other};", (OPEN, OPEN))
            for other in (
                "f(m, &s, other(), x)",
                "other::bench(f)",
                "fn on(g: F) { other::bench(g) } on(f)",
                "N { f }",
                "let t = (f,)",
                "assert!(f(m, &s, c, x).is_ok())",
                "KernelVariant::new(0, f, 1); all.map(KernelVariant::entry)",
            )
        ),
        ("m.map(&s, LaunchConfig::for_num_elems(n));", ((256, 1, 1), (None, 1, 1))),
        (
            "let block_dim = (TILE, TILE, 1);"
            "m.map(&s, LaunchConfig { grid_dim: (n, block_dim.1, 1), block_dim });",
            ((16, 16, 1), (None, 16, 1)),
        ),
        (
            f"let c = {CONFIG}; m.map(&s, LaunchConfig {{ grid_dim: (7, 1, 1), ..c }});",
            ((64, 1, 1), (7, 1, 1)),
        ),
    ],
)
def test_constant_shapes_are_read(host, expected):
    assert launches(host) == [expected]


@pytest.mark.parametrize(
    "host",
    [
        f"let mut c = {CONFIG}; c.grid_dim.0 = n; m.map(&s, c);",
        f"let c = {CONFIG}; for c in all {{ m.map(&s, c); }}",
        f"let c = {CONFIG}; let (c, _) = pick(); m.map(&s, c);",
        f"let c = {CONFIG}; if let Some(c) = pick() {{ m.map(&s, c); }}",
        f"let c = {CONFIG}; match pick() {{ c => m.map(&s, c) }};",
        f"let c = {CONFIG}; let run = |c| m.map(&s, c);",
        f"let run = |c| m.map(&s, c); run({CONFIG}); all.for_each(run);",
        f"let run = |c| {{ m.map(&s, *c); c.grid_dim.0 += 1 }}; let mut c = {CONFIG}; loop {{ run(&mut c) }}",
        f"pub fn run(c: LaunchConfig) {{ m.map(&s, c) }} run({CONFIG});",
        f"fn run(c: LaunchConfig) {{ m.map(&s, c) }} run({CONFIG}); assert!(run(other));",
        f"fn run(c: LaunchConfig, d: LaunchConfig) {{ m.map(&s, c); run(d, {CONFIG}) }} run({CONFIG}, d);",
        f"fn with(f: impl Fn()) {{ f({CONFIG}); again(f) }} with(|c| m.map(&s, c));",
        "const A: LaunchConfig = A; m.map(&s, A);",
        'module.load_function("map");',
        "run_test!(map, 3);",
    ],
)
def test_a_shape_that_may_vary_is_left_open(host):
    assert launches(host) == [(OPEN, OPEN)]


def test_each_call_of_a_helper_is_a_launch():
    helper = "fn run(k: u32) { m.map(&s, LaunchConfig::for_num_elems(k)) }"
    grids = [
        grid[0] for _, grid in launches(f"{helper} run(256); let twice = |k| run(2 * k); twice(512); run(n);")
    ]
    assert grids == [1, 4, None]


def test_other_uses_of_the_name_are_no_launches():
    assert launches('items.map(|x| x); let map = 1; /* m.map(a, b) */ print("map");') == []


def test_a_tensor_map_keeps_its_box_as_bytes():
    host = f"""fn host() {{
        let mut map = MaybeUninit::uninit();
        let extents = [16, 64];
        let steps = [1, 1];
        cuTensorMapEncodeTiled(map.as_mut_ptr(), DATA_TYPE_FLOAT32, 2, at, sizes, strides, extents.as_ptr(),
            steps.as_ptr(), INTERLEAVE_NONE, SWIZZLE_NONE, promotion, fill);
        let whole = map.assume_init();
        let bytes = std::mem::transmute_copy::<CUtensorMap, [u8; 128]>(&whole);
        m.copy(&s, {CONFIG}, DeviceBuffer::from_host(s, &bytes)?.cu_deviceptr());
    }}"""
    [launch] = find_launches({"copy": 1}, SourceIndex({"/main.rs": host}))["copy"]
    assert [(box.extents, box.element) for box in launch.values.boxes] == [((16, 64), 4)]


@pytest.mark.parametrize(
    ("branch", "widths"),
    [
        ("if w == 64 { LAUNCH }", [64]),
        ("if w <= 64 {} else { LAUNCH }", [256]),
        ("if w > 256 {} else if w != 256 { cuda_launch! { kernel: map, config: c } }", [64]),
        ("if w == other() { LAUNCH }", [64, 256]),
        ("if w == 64 || other() { LAUNCH }", [64, 256]),
        ("if w == 64 {} LAUNCH", [64, 256]),
    ],
)
def test_a_caller_that_a_branch_turns_away_launches_nothing(branch, widths):
    body = f"let c = {CONFIG.replace('64', 'w')}; {branch.replace('LAUNCH', 'm.map(&s, c);')}"
    assert [block[0] for block, _ in launches(f"fn run(w: u32) {{ {body} }} run(64); run(256);")] == widths
