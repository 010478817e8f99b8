"""What messages and fixes are built from: frames, orderings, names and shapes."""

import pytest

from cuq_lsp.base.text import excerpt
from cuq_lsp.kernel.program import Buffer, Initially, Scalar, Space
from cuq_lsp.kernel.stmt import Assume, Fence, Load, Meet, Order, Scope, Store, Strong, Update
from tests.support.lowering import kernel_source, launch, lower_text, of_kind

ORDERINGS = """
const PUBLISH: Ordering = Ordering::Release;
#[inline(never)]
fn read(flag: &AtomicU32, order: Ordering) -> u32 { flag.load(order) }
#[inline(never)]
fn write(flag: &AtomicU32, order: Ordering) { flag.store(1, order) }
"""


def written_orderings(text, lowered, stmt):
    return [(use.name, excerpt(text, use.span)) for use in lowered.origins[stmt.site].orderings]


def test_each_ordering_keeps_the_span_of_the_expression_that_made_it(tmp_path):
    text = kernel_source(
        "flag: &AtomicU32",
        """read(flag, Ordering::Acquire);
        let _ = flag.compare_exchange(0, 1, Ordering::AcqRel, core::sync::atomic::Ordering::Relaxed);
        fence(Ordering::SeqCst);
        flag.store(2, PUBLISH);
        write(flag, PUBLISH);""",
        ORDERINGS,
    )
    lowered = lower_text(tmp_path, text)
    assert [
        written_orderings(text, lowered, each) for each in of_kind(lowered, Load | Update | Fence | Store)
    ] == [
        [("Acquire", "Ordering::Acquire")],
        [("AcqRel", "Ordering::AcqRel"), ("Relaxed", "core::sync::atomic::Ordering::Relaxed")],
        [("SeqCst", "Ordering::SeqCst")],
        [("Release", "PUBLISH")],
        [("Release", "PUBLISH")],
    ]


@pytest.mark.parametrize(
    ("body", "operation", "expected"),
    [
        ("flag.load(Ordering::Release);", "load", [("Release", "Ordering::Release")]),
        ("read(flag, PUBLISH);", "load", [("Release", "PUBLISH")]),
        ("write(flag, Ordering::AcqRel);", "store", [("AcqRel", "Ordering::AcqRel")]),
        ("fence(Ordering::Relaxed);", "fence", [("Relaxed", "Ordering::Relaxed")]),
        (
            "let _ = flag.compare_exchange_weak(0, 1, Ordering::Acquire, PUBLISH);",
            "compare_exchange",
            [("Acquire", "Ordering::Acquire"), ("Release", "PUBLISH")],
        ),
    ],
)
def test_an_invalid_ordering_stops_the_thread_and_is_named(tmp_path, body, operation, expected):
    text = kernel_source("flag: &AtomicU32", body, ORDERINGS)
    lowered = lower_text(tmp_path, text)
    [stop] = lowered.kernel.body
    assert isinstance(stop, Assume)
    assert lowered.origins[stop.site].operation == operation
    assert written_orderings(text, lowered, stop) == expected


def test_an_ordering_chosen_at_run_time_is_not_called_invalid(tmp_path):
    text = kernel_source(
        "flag: &AtomicU32, order: Ordering", "flag.store(1, Ordering::Release); flag.load(order);"
    )
    lowered = lower_text(tmp_path, text)
    assert not any(lowered.origins[each.site].orderings for each in of_kind(lowered, Assume))
    assert {each.access.strong.order for each in of_kind(lowered, Load)} == {Order.RELAXED, Order.ACQUIRE}


def test_the_backend_decides_what_an_update_orders(tmp_path):
    lowered = lower_text(tmp_path, kernel_source("flag: &AtomicU32", "flag.swap(0, Ordering::Release);"))
    [update] = of_kind(lowered, Update)
    origin = lowered.origins[update.site]
    assert origin.operation == "swap"
    assert update.access.strong.order.releases != bool(origin.caveat)


def test_frames_lead_from_the_access_through_every_kind_of_call(tmp_path):
    helpers = """
    unsafe fn inlined(p: *mut u32) { unsafe { *p = 1 } }
    #[inline(never)]
    unsafe fn called(p: *mut u32) { unsafe { inlined(p.add(1)) } }
    """
    text = kernel_source("out: *mut u32", "called(out);", helpers)
    lowered = lower_text(tmp_path, text)
    [store] = of_kind(lowered, Store)
    frames = [excerpt(text, span) for span in lowered.origins[store.site].frames]
    assert frames == ["*p = 1", "inlined(p.add(1))", "called(out)"]


def test_arguments_are_flattened_and_named_as_in_the_source(tmp_path):
    types = """
    #[derive(Clone, Copy)] pub struct Dims { width: u32, scale: f32, pad: [i8; 2] }
    #[repr(C)] pub struct Job<T> { out: *mut T, dims: Dims }
    """
    lowered = lower_text(tmp_path, kernel_source("job: Job<f64>, xs: &[u16], on: bool", "", types))
    assert dict(zip(lowered.param_names, lowered.kernel.params, strict=True)) == {
        "job.dims.width": Scalar(32),
        "job.dims.scale": Scalar(32, is_float=True),
        "job.dims.pad[0]": Scalar(8, signed=True),
        "job.dims.pad[1]": Scalar(8, signed=True),
        "xs.len()": Scalar(64),
        "on": Scalar(1),
    }
    assert [(each.name, each.shape.size, each.shape.is_float) for each in lowered.buffer_origins] == [
        ("job.out", 8, True),
        ("xs", 2, False),
    ]


def test_the_parameters_that_rustc_marks_noalias_are_assumed_exclusive(tmp_path):
    types = "pub struct Lock { word: AtomicU32, data: u32 }"
    parameters = "raw: *mut u32, one: &mut u32, many: &[f32], flags: &[AtomicU32], lock: &Lock"
    parameters += ", own: &mut Lock, maybe: Option<&u32>, pair: (&u32, u32)"
    lowered = lower_text(tmp_path, kernel_source(parameters, "", types))
    exclusive = [each.name for each in lowered.buffer_origins if each.assumed_exclusive]
    assert exclusive == ["one", "many", "own", "maybe.Some.0"]


def test_shared_memory_takes_its_shape_from_the_pointer_and_is_bounded(tmp_path):
    body = """let cells: *mut Cell;
    asm!(".shared .align 4 .b8 cells[64];", "cvta.shared.u64 {}, cells;", out(reg64) cells);
    (*cells.add(_thread_idx_x() as usize)).weight = 1.0;"""
    lowered = lower_text(tmp_path, kernel_source("", body, "#[repr(C)] struct Cell { key: u8, weight: f32 }"))
    [origin] = lowered.buffer_origins
    assert lowered.kernel.buffers == (Buffer(Space.SHARED, 64),)
    assert (origin.name, [field[:2] for field in origin.shape.fields]) == (
        "cells",
        [("key", 0), ("weight", 4)],
    )
    assert [lowered.origins[each.site].operation for each in of_kind(lowered, Assume)] == [
        "index into `cells`"
    ]


def test_statics_of_one_name_are_distinct_and_keep_a_starting_value(tmp_path):
    body = """{ static N: AtomicU32 = AtomicU32::new(0); N.store(5, Ordering::Relaxed); }
    { static N: AtomicU32 = AtomicU32::new(3); N.load(Ordering::Relaxed); N.load(Ordering::Relaxed); }"""
    lowered = lower_text(tmp_path, kernel_source("", body))
    assert [each.access.buffer for each in of_kind(lowered, Store | Load)] == [0, 1, 1]
    assert lowered.kernel.initially == (Initially(1, 0, 4, 3),)


def test_intrinsics_declared_by_link_name_have_their_meaning(tmp_path):
    declared = """unsafe extern "C" {
        #[link_name = "llvm.nvvm.membar.cta"] fn block_fence();
        #[link_name = "llvm.nvvm.read.ptx.sreg.laneid"] fn lane() -> u32;
        #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"] fn exchange(mask: u32, v: u32, by: u32, c: u32) -> u32;
        #[link_name = "llvm.nvvm.vote.any.sync"] fn any(mask: u32, vote: bool) -> bool;
    }"""
    body = """block_fence();
    *out.add(lane() as usize) = exchange(!0, lane(), 1, 31) + any(!0, lane() == 3) as u32;"""
    text = kernel_source("out: *mut u32", body, declared).replace(
        "feature(", "feature(link_llvm_intrinsics, "
    )
    lowered = lower_text(tmp_path, text)
    assert [each.strong for each in of_kind(lowered, Fence)] == [Strong(Order.SC, Scope.CTA)]
    assert len(of_kind(lowered, Meet)) == 2
    result = launch(lowered, threads=32)
    assert [result.read(0, 4 * lane) for lane in range(32)] == [(lane ^ 1) + 1 for lane in range(32)]
