"""What asynchronous and matrix instructions become, from Rust source. The search judges, without Coq."""

import pytest

from cuq_lsp.assume.subject import prepare
from cuq_lsp.base.budget import Budget
from cuq_lsp.checks.races.static_causes import unmodelled_rule
from cuq_lsp.kernel.stmt import Await, Havoc, Load, Loop, Meet, Operate, Signal
from cuq_lsp.lower import Lowerer
from cuq_lsp.report.findings import CheckName, Code, Severity, Verdict
from cuq_lsp.search.outcome import Explored
from cuq_lsp.search.witness import Act, Violation
from tests.support.checking import alarms, check_text, fixed
from tests.support.lowering import compile_text, launch, of_kind, refusals
from tests.support.searching import search

RACE, DIVERGENCE, AFTER_EXIT = Violation.RACE, Violation.DIVERGENCE, Violation.AFTER_EXIT
HEADER = """#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch, core_intrinsics)]
#![allow(unused)]
use core::arch::{asm, nvptx::*};
macro_rules! ptx {
    ($text:expr $(, $x:expr)*) => { asm!($text $(, in(reg32) $x)*) };
}
fn descriptor(address: u32, leading: u64, stride: u64, swizzle: u64) -> u64 {
    u64::from((address & 0x3ffff) >> 4) | leading >> 4 << 16 | stride >> 4 << 32 | swizzle << 62
}
unsafe fn wait(gate: u32, parity: u32) {
    unsafe { while !attempt(gate, parity) {} }
}
unsafe fn attempt(gate: u32, parity: u32) -> bool {
    let done: u32;
    unsafe {
        asm!("{{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
            in(reg32) gate, in(reg32) parity, out(reg32) done);
    }
    done != 0
}
unsafe fn load(address: u32) -> u32 {
    let value;
    unsafe { asm!("ld.shared.u32 {}, [{}];", out(reg32) value, in(reg32) address) };
    value
}
static mut SCALE: u32 = 0;
unsafe fn store(address: u32, value: u32) {
    unsafe { ptx!("st.shared.u32 [{}], {};", address, value) }
}
"""
KERNEL = """
{block}
{comments}
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn {name}(src: *const u32, out: *mut u32, n: u32) {{ unsafe {{
    let (tile, gate): (u32, u32);
    asm!(".shared .align 1024 .b8 tile[16384];", "mov.u32 {{}}, tile;", out(reg32) tile);
    asm!(".shared .align 8 .b8 gate[16];", "mov.u32 {{}}, gate;", out(reg32) gate);
    let t = _thread_idx_x() as u32;
    let mut d = [0u32; 4];
    let plain = descriptor(tile, 128, 256, 0);
    {body}
}} }}
"""
SYNC, FENCE = "_syncthreads();", 'ptx!("fence.proxy.async;");'
SAVE = "*out.add(t as usize) = d[0];"
D = ", ".join(f"inout(reg32) d[{at}]" for at in range(4))
FOUR = "{{{}, {}, {}, {}}}"
BEGIN, COMMIT = (f'ptx!("wgmma.{name}.sync.aligned;");' for name in ("fence", "commit_group"))
WAIT = 'ptx!("wgmma.wait_group.sync.aligned {};");'.format


def opened(count=1, at="gate"):
    return f'if t == 0 {{ ptx!("mbarrier.init.shared.b64 [{{}}], {count};", {at}); }} {SYNC}'


def wgmma(a="plain", b="plain", flips="0, 0"):
    mnemonic = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
    operands = FOUR + ", {}, {}, 1, 1, 1"
    return f'asm!("{mnemonic} {operands}, {flips};", {D}, in(reg64) {a}, in(reg64) {b});'


def from_registers(a="a"):
    text = f"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {FOUR}, {FOUR}, {{}}, 1, 1, 1, 0;"
    return f'asm!("{text}", {D}, {", ".join(f"in(reg32) {a}[{at}]" for at in range(4))}, in(reg64) plain);'


def in_one_piece(meanwhile):
    return (
        'asm!("{{ .reg .b32 d<4>, a; mov.b32 a, 0; wgmma.fence.sync.aligned;'
        " wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{d0, d1, d2, d3}}, {{a, a, a, a}}, {},"
        f" 0, 1, 1, 0; wgmma.commit_group.sync.aligned; {meanwhile}"
        ' wgmma.wait_group.sync.aligned 0; }}", in(reg64) plain);'
    )


def ldmatrix(row, form="x4"):
    return f'asm!("ldmatrix.sync.aligned.m8n8.{form}.shared.b16 {FOUR}, [{{}}];", {D}, in(reg32) {row});'


def stmatrix(form):
    text = f"stmatrix.sync.aligned.m8n8.{form}.shared.b16 [{{}}], {FOUR};"
    return f'ptx!("{text}", tile + 512 + 16 * t, d[0], d[1], d[2], d[3]);'


def copy(rest, *more):
    inputs = "".join(["in(reg32) tile + 16 * t, in(reg64) src", *(f", in(reg32) {each}" for each in more)])
    return f'asm!("cp.async.ca.shared.global [{{}}], [{{}}], {rest};", {inputs});'


def tensor_load(expected):
    load = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
    return f"""if t == 0 {{
        ptx!("mbarrier.expect_tx.shared.b64 [{{}}], {expected};", gate);
        ptx!("mbarrier.arrive.shared.b64 _, [{{}}];", gate);
        asm!("{load} [{{}}], [{{}}, {{{{0, 0}}}}], [{{}}];", in(reg32) tile, in(reg64) src, in(reg32) gate);
    }}"""


def tensor_store(row):
    text = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [{}, {{0, {}}}], [{}];"
    return f'asm!("{text}", in(reg64) src, in(reg32) {row}, in(reg32) tile);'


def tensor_memory(awaited="wait(gate, 0);", drained='ptx!("tcgen05.wait::ld.sync.aligned;");', issuers=1):
    """M = 64 and N = 8, twice into one accumulator."""
    multiply = (
        'asm!("tcgen05.mma.cta_group::1.kind::f16 [{0}], {1}, {1}, {2}, 1;",'
        " in(reg32) base, in(reg64) plain, in(reg32) 4u32 << 24 | 1 << 17);"
    )
    return f"""{opened(issuers)}
    ptx!("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{{}}], 32;", tile + 8192); {SYNC}
    let base = load(tile + 8192);
    if t < {issuers} {{
        {multiply} {multiply}
        ptx!("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [{{}}];", gate);
    }}
    {awaited}
    asm!("tcgen05.ld.sync.aligned.32x32b.x1.b32 {{{{{{}}}}}}, [{{}}];", out(reg32) d[0], in(reg32) base);
    {drained}
    ptx!("tcgen05.dealloc.cta_group::1.sync.aligned.b32 {{}}, 32;", base);"""


def from_peer(address):
    return f"""if t == 0 {{ store(tile, 1); }} {CLUSTER_SYNC}
    asm!("ld.shared::cluster.u32 {{}}, [{{}}];", out(reg32) d[0], in(reg32) {address});"""


CLUSTER_SYNC = 'ptx!("barrier.cluster.arrive; barrier.cluster.wait;");'
PEER = '{ let peer: u32; asm!("mapa.shared::cluster.u32 {}, {}, 0;", out(reg32) peer, in(reg32) tile); peer }'
GATE_OF_PEER = PEER.replace("tile", "gate")
LOCAL_FENCE = 'ptx!("fence.proxy.async.shared::cta;");'
TELL_PEER = f'ptx!("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [{{}}];", {GATE_OF_PEER});'
PREFETCH = 'asm!("cp.async.bulk.prefetch.L2.global [{{}}], {{}};", in(reg64) {}, in(reg32) {});'.format
UNALIGNED = 'ptx!("barrier.sync 0;");'
ARRIVE = 'let token: u64; asm!("mbarrier.arrive.shared.b64 {}, [{}];", out(reg64) token, in(reg32) gate);'
TOKEN_WAIT = """loop {
    let done: u32;
    asm!("{{ .reg .pred p; mbarrier.try_wait.shared.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
        in(reg32) gate, in(reg64) token, out(reg32) done);
    if done == 1 { break; }
}"""
STAGES = 'if t < 2 { ptx!("mbarrier.init.shared.b64 [{}], 1;", tile + 136 * t + 128); }'
REDUCE = """asm!("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [{}], [{}], 16;",
    in(reg64) out, in(reg32) tile);"""
BULK_WAIT = 'ptx!("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");'
ROUNDED = """let start: u32;
asm!(".extern .shared .align 16 .b8 dynamic[];", "mov.u32 {}, dynamic;", out(reg32) start);
let tile = (start + 1023) & !1023;"""
SWIZZLED = "descriptor(tile, 16, 1024, 1)"
AFTER_COPIES = 'ptx!("cp.async.mbarrier.arrive.shared.b64 [{}];", gate);'
BOX, PAIR = "// cuq: box src = (8, 2) of f16", "// cuq: cluster = 2"
FLAT = "// cuq: box src = 16 of f16"
ONE_STEP = f"{BEGIN} {wgmma()} {COMMIT}"
A = "let mut a = [0, 4, 8, 12].map(|at| load(tile + 8192 + at));"
STEP_OF_A = f"{BEGIN} {from_registers()} {COMMIT}"
WARP = 'let warp: u32; asm!("shfl.sync.idx.b32 {}, {}, 0, 31, -1;", out(reg32) warp, in(reg32) t / 32);'
ELECT = 'let one: u32; asm!("{{ .reg .pred p; elect.sync _|p, -1; selp.u32 {}, 1, 0, p; }}", out(reg32) one);'
ALLOCATE = 'ptx!("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{}], 512;", tile);'
FREE_FIRST = 'ptx!("tcgen05.dealloc.cta_group::1.sync.aligned.b32 {}, 256;", 0);'
RELAXED_WAIT = (
    'ptx!("{{ .reg .pred p; L: mbarrier.try_wait.parity.relaxed.cta.shared.b64 p, [{}], 0; @!p bra L; }}",'
    " gate);"
)
PACK = """let e: u32; asm!("cvt.rn.f16x2.f32 {}, {}, {};", out(reg32) e, in(reg32) d[0], in(reg32) d[1]);
let d = [e];"""
SINE = "let d = [core::intrinsics::sinf32(f32::from_bits(d[0])).to_bits()];"
LOAD_WAIT = 'ptx!("tcgen05.wait::ld.sync.aligned;");'
PUSH = (
    'ptx!("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes'
    ' [{{}}], [{{}}], 16, [{{}}];", {}, tile + 16, {});'
).format
RANK = 'let rank: u32; asm!("mov.u32 {}, %cluster_ctarank;", out(reg32) rank);'
ONE_WAY = 'ptx!("fence.proxy.async::generic.{}.sync_restrict::shared::{}.cluster;");'.format
RELEASE_HALF, ACQUIRE_HALF = ONE_WAY("release", "cta"), ONE_WAY("acquire", "cluster")
GRID_WAIT = 'ptx!("griddepcontrol.wait;");'
INVALIDATE = 'if t == 0 { ptx!("mbarrier.inval.shared.b64 [{}];", gate); }'
LIMITED = """let mut tries = 0;
while !attempt(gate, {}) {{ tries += 1; if tries > 99 {{ ptx!("trap;"); }} }}""".format
PEEK = "let is_over = attempt(gate, {0}); *out.add(t as usize) = 0; if !is_over {{ wait(gate, {0}); }}".format


def in_other(address):
    text = "mapa.shared::cluster.u32 {}, {}, {};"
    return f'{{ let at: u32; asm!("{text}", out(reg32) at, in(reg32) {address}, in(reg32) rank ^ 1); at }}'


def exchange(form, place="tile + 4 * t", early=""):
    """Two threads of each block send a word each to the other block."""
    return f"""{RANK} store(tile + 4 * t, 0); {opened(2)} {CLUSTER_SYNC}
    ptx!("mbarrier.arrive.expect_tx.shared.b64 _, [{{}}], 4;", gate);
    ptx!("{form.format("shared::cluster.mbarrier::complete_tx::bytes")}.u32 [{{}}], 1, [{{}}];",
        {in_other(place)}, {in_other("gate")});
    {early} wait(gate, 0); load(tile); {CLUSTER_SYNC}"""


def between_proxies(before, after):
    return f"store(tile + 4 * t, 0); {before} {SYNC} {after} {REDUCE} {BULK_WAIT}"


def swizzled(flips):
    return f"let at = tile + 64 * t; store(at ^ {flips}, 0);"


# The threads, the body, what is expected (None, a violation, or words of a refusal), and any comment.
CASES = {
    "copy_awaited": (2, f'{copy(16)} ptx!("cp.async.wait_all;"); load(tile + 16 * t);', None),
    "copy_uncommitted": (2, f'{copy(16)} ptx!("cp.async.wait_group 0;"); load(tile + 16 * t);', RACE),
    "zero_fill_writes_all": (2, f"{copy('16, {}', 0)} load(tile + 16 * t + 12);", RACE),
    "named_barrier": (64, 'if t == 0 { store(tile, 1); } ptx!("bar.sync 1, 64;"); load(tile);', None),
    "arrival_acquires_nothing": (
        64,
        'if t == 0 { store(tile, 1); } ptx!("bar.arrive 1, 64;"); load(tile);',
        RACE,
    ),
    "count_of_all": (None, f"{opened(96)} {ARRIVE} {TOKEN_WAIT}", None),
    "count_of_some": (None, 'if t < 64 { ptx!("bar.sync 1, 64;"); }', "size is not stated"),
    "named_without_count": (64, 'if t == 0 { store(tile, 1); } ptx!("bar.sync 1;"); load(tile);', None),
    "barrier_zero": (
        64,
        f'{SYNC} if t == 0 {{ store(tile, 1); }} ptx!("bar.sync 0, 64;"); load(tile);',
        None,
    ),
    "barrier_zero_clashes": (64, f'if t < 32 {{ ptx!("bar.sync 0, 32;"); }} {SYNC}', Violation.MISUSE),
    "barrier_perhaps_zero": (64, f'ptx!("bar.sync {{}}, 32;", t / 32); {SYNC}', "may be 0"),
    "barrier_never_zero": (64, f'ptx!("bar.sync {{}}, 32;", t / 32 + 1); {SYNC}', None),
    "one_way_fences": (2, between_proxies(RELEASE_HALF, ACQUIRE_HALF), None),
    "release_half_alone": (2, between_proxies(RELEASE_HALF, ""), RACE),
    "acquire_half_alone": (2, between_proxies("", ACQUIRE_HALF), RACE),
    "tensor_map_fence": (
        2,
        between_proxies('ptx!("fence.proxy.tensormap::generic.release.gpu;");', ""),
        RACE,
    ),
    "remote_stores": (2, exchange("st.async.{}"), None, PAIR),
    "remote_store_read_early": (2, exchange("st.async.{}", early="load(tile);"), RACE, PAIR),
    "remote_stores_collide": (2, exchange("st.async.{}", "tile"), RACE, PAIR),
    "remote_reductions": (2, exchange("red.async.relaxed.cluster.{}.add", "tile"), None, PAIR),
    "swizzled_address": (8, swizzled("(at >> 3 & 0x70)"), None),
    "swizzled_address_collides": (8, swizzled("(t << 6 & 0x40)"), RACE),
    "limited_tries": (2, f"{opened()} {tensor_load(32)} {LIMITED(0)} load(tile);", None, BOX),
    "limited_tries_of_wrong_parity": (2, f"{opened()} {tensor_load(32)} {LIMITED(1)} load(tile);", RACE, BOX),
    "peek_then_work": (2, f"{opened()} {tensor_load(32)} {PEEK(0)} load(tile);", None, BOX),
    "peek_at_wrong_parity": (2, f"{opened()} {tensor_load(32)} {PEEK(1)} load(tile);", RACE, BOX),
    "attempt_after_inval": (2, f"{opened()} attempt(gate, 0); {INVALIDATE}", Violation.MISUSE),
    "attempt_before_inval": (2, f"{opened()} attempt(gate, 0); {SYNC} {INVALIDATE}", None),
    "reductions": (2, f"{REDUCE} {BULK_WAIT}", None),
    "reduction_and_store": (2, f"{REDUCE} {BULK_WAIT} if t == 0 {{ *out.add(3) = 0; }}", RACE),
    "token": (2, f"{opened(2)} store(tile + 4 * t, 1); {ARRIVE} {TOKEN_WAIT} load(tile);", None),
    "arrival_after_copies": (
        2,
        f"{opened(2)} {copy(16)} {AFTER_COPIES} {ARRIVE} {TOKEN_WAIT} load(tile);",
        None,
    ),
    "arrival_before_copies": (
        2,
        f"{opened(2)} {AFTER_COPIES} {copy(16)} {ARRIVE} {TOKEN_WAIT} load(tile);",
        RACE,
    ),
    "foreign_token": (2, f"{opened()} let token = n as u64; {TOKEN_WAIT}", "token"),
    "tensor_copy": (
        2,
        f"{opened()} {tensor_load(32)} load(tile + 32); wait(gate, 0); load(tile + 28);",
        None,
        BOX,
    ),
    "box_read_early": (2, f"{opened()} {tensor_load(32)} load(tile + 28); wait(gate, 0);", RACE, BOX),
    "one_attempt": (
        2,
        f"{opened()} {tensor_load(32)} attempt(gate, 0); load(tile); wait(gate, 0);",
        RACE,
        BOX,
    ),
    "peek": (
        2,
        f"{opened()} {tensor_load(32)} if !attempt(gate, 0) {{ wait(gate, 0); }} load(tile);",
        None,
        BOX,
    ),
    "relaxed_wait": (2, f"{opened()} {tensor_load(32)} {RELAXED_WAIT} load(tile);", RACE, BOX),
    "relaxed_wait_and_fence": (
        2,
        f'{opened()} {tensor_load(32)} {RELAXED_WAIT} ptx!("fence.acq_rel.cta;"); load(tile);',
        None,
        BOX,
    ),
    "tensor_store": (2, f"{tensor_store('2 * t')} {BULK_WAIT}", None, BOX),
    "tensor_stores_share_a_row": (2, f"{tensor_store('t')} {BULK_WAIT}", RACE, BOX),
    "flat_box_read_early": (2, f"{opened()} {tensor_load(32)} load(tile + 28); wait(gate, 0);", RACE, FLAT),
    "flat_box_stored": (2, tensor_store("t"), "not have 2 axes", FLAT),
    "box_unstated": (2, f"{opened()} {tensor_load(32)}", "box is not stated"),
    "data_beside_mbarrier": (4, f"{opened(at='tile + 16')} store(tile + 4 * t, 0);", None),
    "data_over_mbarrier": (5, f"{opened(at='tile + 16')} store(tile + 4 * t, 0);", "touch an mbarrier"),
    "data_between_mbarriers": (
        32,
        f"{STAGES} for s in 0..n % 9 {{ store(tile + 136 * s + 4 * t, 0); }}",
        None,
    ),
    "rounded_up_and_swizzled": (
        128,
        f"{ROUNDED} {opened(at='tile + 8192')} {BEGIN} {wgmma(SWIZZLED, SWIZZLED)} {COMMIT} {WAIT(0)}",
        None,
    ),
    "data_into_mbarriers": (33, f"{STAGES} store(tile + 136 * (n % 2) + 4 * t, 0);", "touch an mbarrier"),
    "peer": (2, f"{from_peer(PEER)} {CLUSTER_SYNC}", None, PAIR),
    "peer_exits": (2, from_peer(PEER), AFTER_EXIT, PAIR),
    "first_of_pair_exits": (2, from_peer("tile & 0xfeffffff"), AFTER_EXIT, PAIR),
    "previous_grid": (2, '*out.add(t as usize) = 1; ptx!("griddepcontrol.wait;");', Violation.PREVIOUS_GRID),
    "static_of_previous_grid": (
        2,
        'd[0] = SCALE; ptx!("griddepcontrol.wait;");' + SAVE,
        Violation.PREVIOUS_GRID,
    ),
    "rows_of_two_arrays": (32, ldmatrix("if t < 8 { gate } else { tile + 16 * t }"), None),
    "rows_of_half_a_warp": (32, f"if t < 16 {{ {ldmatrix('tile + 16 * t')} }}", DIVERGENCE),
    "rows_unordered": (32, f"store(tile + 16 * (31 - t), 1); {ldmatrix('tile + 16 * t')}", RACE),
    "one_step": (128, f"{ONE_STEP} {WAIT(0)} {SAVE}", None),
    "steps_in_flight": (128, f"for _ in 0..n {{ {ONE_STEP} {WAIT(1)} }} {WAIT(0)} {SAVE}", None),
    "result_in_flight": (128, f"{ONE_STEP} {WAIT(1)} {SAVE} {WAIT(0)}", RACE),
    "result_packed_early": (128, f"{ONE_STEP} {PACK} {SAVE} {WAIT(0)}", RACE),
    "result_in_a_call_early": (128, f"{ONE_STEP} {SINE} {SAVE} {WAIT(0)}", RACE),
    "result_stored_early": (128, f"{ONE_STEP} {stmatrix('x4').replace('512', '8192')} {WAIT(0)}", RACE),
    "result_packed": (128, f"{ONE_STEP} {WAIT(0)} {PACK} {SAVE}", None),
    **{
        f"result_{name}_early": (128, f"{ONE_STEP} let d = [{value}]; {WAIT(0)} {SAVE}", RACE)
        for name, value in (("masked", "d[0] ^ 5"), ("counted", "d[0].count_ones()"), ("inverted", "!d[0]"))
    },
    "result_masked_a_step_later": (
        128,
        f"let mut e = 0; for _ in 0..n {{ let x = d[0] ^ 5; {WAIT(0)} e |= x; {ONE_STEP} }}"
        f"{WAIT(0)} *out.add(t as usize) = e;",
        RACE,
    ),
    "result_zeroed_early": (128, f"{ONE_STEP} d = [0; 4]; {WAIT(0)} {SAVE}", "a new value"),
    "element_set_early": (128, f"for _ in 0..n {{ d[1] = n; {ONE_STEP} }} {WAIT(0)} {SAVE}", "a new value"),
    "dead_result_zeroed_early": (128, f"{ONE_STEP} d = [0; 4]; {WAIT(0)}", "a new value"),
    "result_dropped": (128, f"for _ in 0..n {{ let mut d = [0; 4]; {ONE_STEP} }} {WAIT(0)}", "a new value"),
    "one_piece": (128, in_one_piece(""), None),
    "result_moved_early": (128, in_one_piece("mov.b32 d0, d1;"), "a new value"),
    "operand_moved_early": (128, in_one_piece("mov.b32 a, 1;"), "registers of A"),
    "operand_set_early": (128, f"{A} {STEP_OF_A} a[0] = 1; {WAIT(0)}", "registers of A"),
    "operand_counted_early": (128, f"for i in 0..n {{ let a = [i; 4]; {STEP_OF_A} }} {WAIT(0)}", "of A"),
    "operand_counted": (128, f"for i in 0..n {{ let a = [i; 4]; {STEP_OF_A} {WAIT(0)} }}", None),
    "operands_by_index": (
        128,
        f"{A} {BEGIN} for k in 0..2 {{ {from_registers('[a, [t; 4]][k]')} }} {COMMIT} {WAIT(0)}",
        None,
    ),
    "two_shapes": (128, f"{BEGIN} {wgmma()} {wgmma().replace('n8k16.f32', 'n16k16.f16')}", "`wgmma.fence`"),
    "result_zeroed": (128, f"for _ in 0..n {{ {ONE_STEP} {WAIT(0)} {SAVE} d = [0; 4]; }}", None),
    "last_result_in_flight": (128, f"for _ in 0..n {{ {ONE_STEP} {WAIT(1)} }} {SAVE} {WAIT(0)}", RACE),
    "tile_in_flight": (128, f"{ONE_STEP} {SYNC} store(tile + 4 * t, 0); {WAIT(0)}", RACE),
    "no_fence": (128, f"{wgmma()} {COMMIT} {WAIT(0)}", "`wgmma.fence`"),
    "no_second_fence": (128, f"{ONE_STEP} {WAIT(0)} {SAVE} {wgmma()} {COMMIT} {WAIT(0)}", "`wgmma.fence`"),
    "foreign_descriptor": (128, f"{BEGIN} {wgmma(b='n as u64')}", "could not be traced"),
    "producer_stays_out": (
        160,
        f"{WARP} if t == 128 {{ store(gate, 1); }} else if warp < 4 {{ {BEGIN} }}",
        None,
    ),
    "one_warp_stays_out": (128, f"if t >= 32 {{ {BEGIN} }}", "some warps"),
    "registers_of_one_warp": (
        128,
        'if t < 32 { ptx!("setmaxnreg.dec.sync.aligned.u32 40;"); }',
        "some warps",
    ),
    "registers_of_a_warpgroup": (256, 'if t < 128 { ptx!("setmaxnreg.dec.sync.aligned.u32 40;"); }', None),
    "warps_count_apart": (128, f"for _ in t / 32..n {{ {BEGIN} }}", "some warps"),
    "half_a_warpgroup": (64, BEGIN, "some warps"),
    "tensor_memory": (32, tensor_memory(), None),
    "tensor_memory_read_early": (32, tensor_memory(awaited=""), RACE),
    "tensor_memory_freed_early": (32, tensor_memory(drained=""), RACE),
    "loaded_and_used": (32, tensor_memory(drained=f"let e = d; {LOAD_WAIT} let d = e; {SAVE}"), None),
    "loaded_and_used_early": (32, tensor_memory(drained=f"{SAVE} {LOAD_WAIT}"), "`tcgen05.wait::ld`"),
    "mbarrier_in_another_peer": (
        1,
        PUSH(PEER, PEER.replace("tile", "gate").replace(", 0;", ", 1;")),
        "the block that it fills",
        PAIR,
    ),
    "tensor_memory_two_issuers": (32, tensor_memory(issuers=2), RACE),
    "two_issuers_overlap": (
        32,
        tensor_memory(issuers=2)
        .replace("base, in(reg64)", "base + 8 * t, in(reg64)")
        .replace("1 << 17", "2 << 17"),
        RACE,
    ),
    "tensor_memory_exhausted": (32, ALLOCATE * 2, "may block"),
    "two_warps_allocate": (64, ALLOCATE.replace("tile", "tile + t / 32 * 4"), "more than one warp"),
    "second_warp_allocates": (64, f"if t >= 32 {{ {ALLOCATE} }}", None),
    "gap_in_tensor_memory": (32, ALLOCATE.replace("512", "256") * 2 + FREE_FIRST + ALLOCATE, "may block"),
    "swizzled_in_a_peer": (
        32,
        f"""{ROUNDED} {RANK} {CLUSTER_SYNC} store(tile + 4 * t, 0);
        if rank == 1 {{ ptx!("st.shared::cluster.u32 [{{}}], 1;", ({PEER} + 128 + 4 * t) ^ 64); }}
        {CLUSTER_SYNC}""",
        None,
        PAIR,
    ),
    "mapped_address_compared": (2, f"if {PEER} == tile {{ *out = t; }}", "comparison", PAIR),
    "copied_map": (
        1,
        f"""let map = *src.cast::<[u32; 4]>();
        {{ let src = map; let src = &raw const src; {tensor_load(32)} }}
        {{ let src = map; let src = &raw const src; {tensor_load(32)} }}""",
        "a copy of a tensor map",
        BOX,
    ),
    "tensor_memory_of_others": (
        32,
        'ptx!("tcgen05.dealloc.cta_group::1.sync.aligned.b32 {}, 32;", n);',
        "allocate",
    ),
    "elected": (32, f'{WARP} {ELECT} if warp + one == 1 {{ ptx!("cp.async.commit_group;"); }}', None),
}
WHOLE_CLUSTER = 'ptx!("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;");'
# What the model has no rule for. The third is words of the doubt that keeps a proof from counting, if any.
DOUBTS = {
    "team_across_warps": (64, 'if t >= 16 && t < 48 { ptx!("barrier.sync 1, 32;"); }', "some lanes"),
    "teams_by_lane": (64, 'ptx!("bar.sync {}, 32;", t % 2 + 1);', "some lanes"),
    "team_by_argument": (64, 'if t < n { ptx!("bar.sync 1, 32;"); }', "some lanes"),
    "teams_of_warps": (128, 'for _ in 0..n { ptx!("bar.sync {}, 64;", t / 64 + 1); }', None),
    "unaligned_sites": (
        64,
        'if t % 2 == 0 { ptx!("barrier.sync 1;"); } else { ptx!("barrier.sync 1, 64;"); }',
        None,
    ),
    "aligned_sites": (
        32,
        f"if t < 16 {{ load(tile); {WHOLE_CLUSTER} }} else {{ {WHOLE_CLUSTER} }}",
        "some lanes",
        PAIR,
    ),
    "aligned_after_exits": (32, f"{WHOLE_CLUSTER} if t < 16 {{ {WHOLE_CLUSTER} }}", None, PAIR),
    "aligned_after_returns": (32, f"if t >= n {{ return; }} {WHOLE_CLUSTER} {WHOLE_CLUSTER}", None, PAIR),
    "aligned_in_one_lane": (32, f"if t == 0 {{ {WHOLE_CLUSTER} }} load(tile);", "some lanes", PAIR),
    "aligned_in_some_trips": (
        32,
        f"for k in 0..n {{ load(tile); if t == k {{ {WHOLE_CLUSTER} }} }}",
        "some lanes",
        PAIR,
    ),
    **{
        f"tile_from_memory_{name}": (
            128,
            f"{before} let at = u64::from(load(gate + 8) & 1); {BEGIN} {wgmma('plain + at')}",
            doubt,
        )
        for name, before, doubt in (
            ("in_step", f"if t == 0 {{ store(gate + 8, n); }} {SYNC}", None),
            (
                "apart",
                'if t >= 96 { ptx!("bar.sync 1, 128;"); store(gate + 8, n); }',
                "different descriptors",
            ),
        )
    },
    "no_complete": (2, 'ptx!("mbarrier.arrive.noComplete.shared.b64 _, [{}], 1;", gate);', "`noComplete`"),
    "too_many_pending": (1, f"{opened(2**20 - 1)} {AFTER_COPIES}", "pending count"),
    "tile_for_each_warp": (128, f"{BEGIN} {wgmma('plain + u64::from(t / 32)')}", "different descriptors"),
    "tile_for_each_warpgroup": (
        256,
        f"{WARP} {BEGIN} for k in 0..n {{ {wgmma('plain + u64::from(warp / 4 * 128 + k % 2)')} }}",
        None,
    ),
    "one_way_pair": (2, between_proxies(RELEASE_HALF, ACQUIRE_HALF), "one-way"),
    "restricted_fence": (2, 'ptx!("fence.release.sync_restrict::shared::cta.cluster;");', "`sync_restrict`"),
    "remote_store_alone": (2, exchange("st.async.{}"), None, PAIR),
    "remote_store_and_bulk": (2, f"{exchange('st.async.{}')} {REDUCE}", "remote store", PAIR),
    **{
        f"fence_for_{space}": (
            1,
            f'ptx!("st.shared::cluster.u32 [{{}}], 1; fence.proxy.async.shared::{space};", {PEER}); {REDUCE}',
            doubt,
            PAIR,
        )
        for space, doubt in (("cta", "other blocks"), ("cluster", None))
    },
    **{
        f"fence_in_the_{block}": (1, f"d[0] = load(tile); {between} {PUSH(PEER, GATE_OF_PEER)}", doubt, PAIR)
        for block, between, doubt in (
            ("issuer", f"{CLUSTER_SYNC} {LOCAL_FENCE}", "other blocks"),
            ("reader", f"{LOCAL_FENCE} {CLUSTER_SYNC}", None),
        )
    },
    "fence_before_the_end_of_a_copy": (
        1,
        f'{copy(16)} {LOCAL_FENCE} ptx!("cp.async.wait_all;"); {CLUSTER_SYNC} {PUSH(PEER, GATE_OF_PEER)}',
        "other blocks",
        PAIR,
    ),
    **{
        f"issuer_written_first_{name}": (
            64,
            f"""{CLUSTER_SYNC} if t == 0 {{ wait(gate, 0); {LOCAL_FENCE} {PUSH(PEER, GATE_OF_PEER)} }}
            {reader} {CLUSTER_SYNC}""",
            doubt,
            PAIR,
        )
        for name, reader, doubt in (
            ("unfenced", f"if t == 32 {{ load(tile); {TELL_PEER} }}", "other blocks"),
            ("fenced", f"if t == 32 {{ load(tile); {LOCAL_FENCE} {TELL_PEER} }}", None),
            (
                "fenced_by_another",
                f"if t < 32 {{ {LOCAL_FENCE} {UNALIGNED} {TELL_PEER} }} else {{ load(tile); {UNALIGNED} }}",
                "other blocks",
            ),
        )
    },
    "mbarrier_left_behind": (1, PUSH(PEER, "gate"), "the block that it fills", PAIR),
    "mbarrier_taken_along": (1, PUSH(PEER, GATE_OF_PEER), None, PAIR),
}
SPANS = {0: 16, 1: 128, 2: 64, 3: 32}  # by a descriptor's swizzle
LAYOUTS = {
    f"layout_{swizzle}_{flip}": (swizzle, flip, 32 if swizzle and not flip else 0)
    for swizzle in SPANS
    for flip in (0, 1)
}
FILL = f"for at in 0..4 {{ store(tile + 16 * t + 4 * at, 0x20002 * (4 * t + at) + 0x10000); }} {SYNC}"
KEEP = "for at in 0..4 { *out.add(4 * t as usize + at) = d[at]; }"
MOVE = 'for x in &mut d { asm!("movmatrix.sync.aligned.m8n8.trans.b16 {0}, {0};", inout(reg32) *x); }'
READ_BACK = f"{SYNC} d = [0, 4, 8, 12].map(|at| load(tile + 512 + 16 * t + at));"
ROWS, COLUMNS = (ldmatrix("tile + 16 * t", form) for form in ("x4", "x4.trans"))
FRAGMENTS = {
    "rows": ROWS,
    "columns": COLUMNS,
    "moved": ROWS + MOVE,
    "rows_and_back": ROWS + stmatrix("x4") + READ_BACK,
    "columns_and_back": COLUMNS + stmatrix("x4.trans") + READ_BACK,
}


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    kernels = {
        name: (block, body, *comments) for name, (block, body, _, *comments) in (CASES | DOUBTS).items()
    }
    kernels |= {name: (32, f"{FILL} {body} {KEEP}") for name, body in FRAGMENTS.items()}
    for name, (swizzle, flip, start) in LAYOUTS.items():
        a = f"descriptor(tile, 2048, 1024, {swizzle}) + {start // 16}"
        kernels[name] = 128, f"{BEGIN} {wgmma(a, 'descriptor(gate, 0, 0, 0)', f'{flip}, 0')}"
    text = "".join(
        KERNEL.format(
            name=name,
            block=f"// cuq: block = {block}" if block else "",
            body=body,
            comments="".join(comments) or "// cuq: grid = 1",
        )
        for name, (block, body, *comments) in kernels.items()
    )
    compiled = compile_text(tmp_path_factory.mktemp("kernels"), HEADER + text)
    sources = {source.name: source for source in compiled.kernels}
    lowerers = Lowerer(compiled), Lowerer(compiled, shows_unwritten=True)
    return lambda name, for_init=False: prepare(compiled, sources[name], lowerers[for_init], Budget())


@pytest.mark.parametrize("name", CASES)
def test_each_kernel_is_clean_or_faulty_or_refused(subject, name):
    lowered, expected = subject(name).lowered, CASES[name][2]
    if isinstance(expected, str):
        assert expected in "".join(refusals(lowered))
        return
    assert refusals(lowered) == []
    outcome = search(lowered.kernel)
    assert (None if isinstance(outcome, Explored) else outcome.witness.violation) is expected


@pytest.mark.parametrize("name", DOUBTS)
def test_what_the_model_cannot_judge_is_doubted(subject, name):
    doubt, expected = unmodelled_rule(subject(name)), DOUBTS[name][2]
    assert expected in doubt if expected else doubt is None


def test_a_doubt_keeps_a_proof_from_counting(tmp_path):
    body = DOUBTS["team_across_warps"][1]
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 64", body=body, comments="")
    kernel = check_text(tmp_path, text)
    assert (kernel.verdict, "counts warps" in kernel.checks[0].detail) == (Verdict.BOUNDED, True)


@pytest.mark.parametrize(("after", "verdict"), [("", Verdict.BOUNDED), (SYNC, Verdict.PROVED)])
def test_the_compiler_may_move_a_read_above_a_wait_marked_nomem(tmp_path, after, verdict):
    body = f"""let own: *const u32; asm!("cvta.shared.u64 {{}}, tile;", out(reg64) own);
    {copy(16)} asm!("cp.async.wait_all;", options(nomem)); {after} d[0] = *own; {SAVE}"""
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 1", body=body, comments="")
    assert check_text(tmp_path, text).verdict is verdict


@pytest.mark.parametrize(
    "body",
    [
        f'{GRID_WAIT} asm!("ld.global.nc.u32 {{}}, [{{}}];", out(reg32) d[0], in(reg64) src);',
        f'{GRID_WAIT} asm!("ld.u32 {{}}, [{{}}];", out(reg32) d[0], in(reg64) src, options(pure, nomem));',
        f"""{copy(16)} asm!("cp.async.wait_all;", options(nomem));
        asm!("ld.shared.u32 {{}}, [{{}}];", out(reg32) d[0], in(reg32) tile, options(pure, readonly));""",
        f"""{opened()} asm!("{{{{ .reg .b64 s; mbarrier.arrive.shared.b64 s, [{{}}]; mov.u32 {{}}, 0; }}}}",
            in(reg32) gate, out(reg32) d[0], options(pure, nomem));""",
    ],
    ids=["non_coherent", "pure_load", "pure_load_after_nomem", "pure_arrival"],
)
def test_what_may_leave_its_place_beside_a_wait_is_not_proved(tmp_path, body):
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 1", body=body + SAVE, comments="")
    kernel = check_text(tmp_path, text)
    assert (kernel.verdict, "as written" in kernel.checks[0].detail) == (Verdict.BOUNDED, True)


@pytest.mark.parametrize("name", ["remote_stores", "limited_tries"])
def test_coq_proves_these_forms(tmp_path, name):
    block, body, _, comment = CASES[name]
    text = HEADER + KERNEL.format(
        name="kernel", block=f"// cuq: block = {block}", body=body, comments=comment
    )
    assert check_text(tmp_path, text).verdict is Verdict.PROVED


@pytest.mark.parametrize(("expected", "title"), [(4096, "Declare box src = 2048 of u16"), (48, None)])
def test_a_box_is_offered_if_a_stage_has_the_expected_bytes(tmp_path, expected, title):
    body = f"{opened()} {tensor_load(expected)} load(tile + 4096); wait(gate, 0); load(tile + 4092);"
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 2", body=body, comments="")
    kernel = check_text(tmp_path, text)
    assert [fix.title for each in kernel.diagnostics for fix in each.fixes] == [title] * bool(title)
    if title:
        assert check_text(tmp_path, fixed(text, kernel, title)).verdict is Verdict.PROVED


def test_accesses_to_foreign_tensor_memory_still_race(tmp_path):
    body = 'ptx!("tcgen05.st.sync.aligned.16x64b.x1.b32 [{}], {{{}}};", n, t);' * 2
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 32", body=body, comments="")
    found = alarms(check_text(tmp_path, text))
    assert {(each.code, each.fixes) for each in found} == {(Code.DATA_RACE, ())}


def test_a_wait_that_gives_up_and_goes_on_is_not_clean(tmp_path):
    body = f"{opened()} {tensor_load(32)} for _ in 0..999 {{ if attempt(gate, 0) {{ break; }} }} load(tile);"
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 2", body=body, comments=BOX)
    assert check_text(tmp_path, text).verdict is Verdict.UNKNOWN


def test_a_write_that_needs_a_whole_active_mask_is_proved(tmp_path):
    body = f'asm!("activemask.b32 {{}};", out(reg32) d[0]); if d[0] == !0 {{ {SAVE} }}'
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 32", body=body, comments="")
    assert check_text(tmp_path, text).verdict is Verdict.PROVED


def test_a_box_starts_at_a_multiple_of_128_bytes(tmp_path):
    body = f"let tile = tile + 16; {opened()} {tensor_load(32)} wait(gate, 0);"
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 2", body=body, comments=BOX)
    [found] = alarms(check_text(tmp_path, text, (CheckName.BOUNDS,)))
    assert found.code is Code.MISALIGNED_ACCESS
    assert "starts 16 bytes past such a boundary" in found.message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f'ptx!("st.shared::cluster.u32 [{{}}], 1;", {in_other("tile")});', "beyond its cluster"),
        (TELL_PEER.replace(GATE_OF_PEER, in_other("gate")), "beyond its cluster"),
        (opened(2**20), "more arrivals"),
    ],
    ids=["store", "arrival", "count"],
)
def test_bounds_alone_sees_a_rank_or_a_count_out_of_range(tmp_path, body, words):
    body = f"{RANK} let rank = rank + 2; {body}"
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 1", body=body, comments=PAIR)
    [found] = alarms(check_text(tmp_path, text, (CheckName.BOUNDS,)))
    assert words in found.message


def test_a_copy_of_small_parts_is_aligned_as_a_whole_one(tmp_path):
    cases = {
        "partial": f"let src = src.add(2); {copy('16, 8')}",
        "reduced_to": f"let out = out.add(1); {REDUCE}",
        "reduced_from": f"let tile = tile + 4; {REDUCE}",
        "prefetched_from": PREFETCH("src.add(1)", 32),
        "prefetched_up_to": PREFETCH("src", 36),
        "aligned": f"{copy('16, 8')} {REDUCE} {PREFETCH('src.add(16)', '16 * n')}",
    }
    for name, body in cases.items():
        text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 1", body=body, comments="")
        verdict = check_text(tmp_path, text, (CheckName.BOUNDS,)).verdict
        assert verdict is (Verdict.PROVED if name == "aligned" else Verdict.VIOLATION), name


@pytest.mark.parametrize(("count", "is_faulty"), [(2**20 - 1, False), (2**20, True)])
def test_an_mbarrier_counts_bytes_in_20_bits(tmp_path, count, is_faulty):
    body = f'{opened()} ptx!("mbarrier.arrive.expect_tx.shared.b64 _, [{{}}], {count};", gate);'
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 1", body=body, comments="")
    found = alarms(check_text(tmp_path, text, (CheckName.BOUNDS,)))
    assert ["more bytes" in each.message.lower() for each in found] == [True] * is_faulty


@pytest.mark.parametrize(
    ("threads", "times", "count", "verdict"),
    [(1, 2, 2**19, Verdict.VIOLATION), (2, 1, 2**19, Verdict.BOUNDED), (2, 1, 2**19 - 1, Verdict.PROVED)],
)
def test_the_bytes_of_a_phase_add_up_to_20_bits(tmp_path, threads, times, count, verdict):
    expect = f'ptx!("mbarrier.arrive.expect_tx.shared.b64 _, [{{}}], {count};", gate);'
    complete = f'ptx!("mbarrier.complete_tx.shared.b64 [{{}}], {count};", gate);'
    body = opened(2) + expect * times + complete * times
    text = HEADER + KERNEL.format(name="kernel", block=f"// cuq: block = {threads}", body=body, comments="")
    kernel = check_text(tmp_path, text)
    assert kernel.verdict is verdict
    assert all(each.confirmed and "bytes to 1048576" in each.message for each in alarms(kernel))


@pytest.mark.parametrize(("read", "codes"), [("t ^ 1", [Code.COMPILER_HAZARD]), ("t", [])])
def test_a_reference_is_not_ordered_by_a_gate(tmp_path, read, codes):
    body = f'src[t as usize] = n; ptx!("bar.sync 1, 32;"); d[0] = src[({read}) as usize]; {SAVE}'
    text = KERNEL.format(name="kernel", block="// cuq: block = 32", body=body, comments="// cuq: grid = 1")
    kernel = check_text(tmp_path, HEADER + text.replace("*const u32", "&mut [u32; 32]"))
    assert ([each.code for each in alarms(kernel)], kernel.verdict is Verdict.PROVED) == (codes, not codes)


@pytest.mark.parametrize(("pending", "severity"), [(0, Severity.WARNING), (1, Severity.ERROR)])
def test_one_arrival_for_a_warpgroup_is_a_warning_if_it_follows_the_wait(tmp_path, pending, severity):
    body = f"""{opened()}
    if t < 128 {{ {ONE_STEP} {WAIT(pending)} if t == 0 {{ {ARRIVE} }} {WAIT(0)} }}
    if t == 128 {{ wait(gate, 0); store(tile, 1); }}"""
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 160", body=body, comments="")
    found = alarms(check_text(tmp_path, text))
    assert {(each.code, each.severity, "CUTLASS" in each.message) for each in found} == {
        (Code.DATA_RACE, severity, not pending)
    }


@pytest.mark.parametrize("name", ["token", "tensor_copy"])
def test_a_retry_loop_is_one_wait(subject, name):
    lowered = subject(name).lowered
    assert [type(each.operation) for each in of_kind(lowered, Operate)].count(Await) == 1
    assert (len(of_kind(lowered, Loop)), of_kind(lowered, Havoc)) == (name == "tensor_copy", [])


def test_a_count_for_all_threads_gives_the_block(subject):
    assert subject("count_of_all").launch == "grid = 1, block = 96"


def test_expected_bytes_join_the_arrival(subject):
    signals = (
        each
        for each in of_kind(subject("tensor_copy").lowered, Operate)
        if isinstance(each.operation, Signal)
    )
    assert [[operand.value for operand in each.operands[2:]] for each in signals] == [[1, 32], [0, -32]]


def test_a_warps_number_and_its_leader_are_arithmetic(subject):
    elected = subject("elected")
    assert [meet.target for meet in of_kind(elected.lowered, Meet)] == [None, None]
    assert any("lane 0" in each.text for each in elected.assumptions)


def canonical(row, k, span, flip, start):
    """The byte offset of a 16-bit element, by the table of the PTX ISA, with LBO = 2048 and SBO = 1024."""
    leading, stride, wide = 2048, 1024, span // 2
    if not flip:
        offset = row % 8 * span + row // 8 * stride + k % 8 * 2 + k // 8 * (leading if span == 16 else 16)
    else:
        along, across = (stride, leading) if span == 16 else (leading, stride)
        offset = row % wide * 2 + row // wide * along + k % 8 * span + k // 8 * across
    offset += start
    return offset ^ (offset >> 7) % (span // 16) << 4


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_tile_is_read_in_its_canonical_layout(subject, name):
    lowered, (swizzle, flip, start) = subject(name).lowered, LAYOUTS[name]
    names = [origin.name for origin in lowered.buffer_origins]
    widths = {
        each.site: each.access.width for each in of_kind(lowered, Load) if names[each.access.buffer] == "tile"
    }
    events = (
        each for each in launch(lowered, threads=32).events if each.act is Act.LOAD and each.site in widths
    )
    read = {at for each in events for at in range(each.offset, each.offset + widths[each.site], 2)}
    assert read == {canonical(row, k, SPANS[swizzle], flip, start) for row in range(64) for k in range(16)}


@pytest.mark.parametrize("name", FRAGMENTS)
def test_for_init_each_element_goes_to_its_lane(subject, name):
    """Element `column` of row `row` holds `8 * row + column`."""

    def element(lane, register, half):
        row, column = lane // 4, lane % 4 * 2 + half
        if name.endswith("back"):
            return 8 * lane + 2 * register + half
        return 64 * register + (8 * row + column if name == "rows" else 8 * column + row)

    lowered = subject(name, for_init=True).lowered
    result, out = launch(lowered, threads=32), [each.name for each in lowered.buffer_origins].index("out")
    expected = [
        element(lane, register, half) for lane in range(32) for register in range(4) for half in (0, 1)
    ]
    assert [result.read(out, 2 * at, 2) for at in range(256)] == expected


def test_a_load_from_tensor_memory_is_named_and_gets_its_own_wait(tmp_path):
    body = tensor_memory(drained="").replace('ptx!("tcgen05.dealloc', '\nptx!("tcgen05.dealloc')
    text = HEADER + KERNEL.format(name="kernel", block="// cuq: block = 32", body=body, comments="")
    finding = alarms(check_text(tmp_path, text))[0]
    edits = "".join(edit.text for fix in finding.fixes for edit in fix.edits)
    assert "tcgen05" in finding.message
    assert ("wgmma" in finding.message + edits, "tcgen05.wait::ld" in edits) == (False, True)
