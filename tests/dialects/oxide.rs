//! A `//~ code` label marks a fair place for that diagnostic. A kernel without one is correct.
use cuda_device::atomic::{AtomicOrdering::*, *};
use cuda_device::*;

const ALL: u32 = u32::MAX;

#[kernel]
fn disjoint(input: &[f32], mut out: DisjointSlice<f32>) {
    let index = index_1d();
    let value = float::ex2_approx_f32(input[index.get()]);
    if let Some(slot) = out.get_mut(index) {
        *slot = value;
    }
}

#[kernel]
fn unchecked_index_collides(mut out: DisjointSlice<u32>) {
    unsafe { *out.get_unchecked_mut(index_1d().get() / 2) = threadIdx_x() }; //~ data-race
}

#[kernel]
unsafe fn shift_across_the_grid(cells: *mut u32) {
    let i = index_1d().get();
    unsafe { *cells.add(i) = 1 };
    grid::sync();
    let next = unsafe { *cells.add(i + 1) };
    grid::sync();
    unsafe { *cells.add(i) = next + 1 };
}

#[kernel]
unsafe fn shift_with_one_grid_barrier(cells: *mut u32) {
    let i = index_1d().get();
    unsafe { *cells.add(i) = 1 };
    grid::sync();
    let next = unsafe { *cells.add(i + 1) }; //~ data-race
    sync_threads();
    unsafe { *cells.add(i) = next + 1 }; //~ data-race
}

#[device]
fn mirrored(t: usize) -> usize {
    63 - t
}

#[kernel]
#[launch_contract(domain = 1, block = (64, 1, 1))]
fn reverse(mut out: DisjointSlice<u32>) {
    static mut TILE: SharedArray<u32, 64> = SharedArray::UNINIT;
    let t = threadIdx_x() as usize;
    unsafe { TILE[t] = t as u32 };
    sync_threads();
    if let Some(slot) = out.get_mut(index_1d()) {
        *slot = unsafe { TILE[mirrored(t)] };
    }
}

#[kernel]
#[launch_contract(domain = 1, block = (64, 1, 1))]
fn reverse_without_barrier(mut out: DisjointSlice<u32>) {
    static mut TILE: SharedArray<u32, 64> = SharedArray::UNINIT;
    let t = threadIdx_x() as usize;
    unsafe { TILE[t] = t as u32 }; //~ data-race
    if let Some(slot) = out.get_mut(index_1d()) {
        *slot = unsafe { TILE[mirrored(t)] }; //~ data-race
    }
}

#[kernel]
#[launch_bounds(32)]
unsafe fn dynamic_regions() {
    let t = threadIdx_x() as usize;
    *DynamicSharedArray::<u32>::get().add(t) = 1;
    *DynamicSharedArray::<u32>::offset(128).add(t) = 2;
}

#[kernel]
#[launch_bounds(32)]
unsafe fn dynamic_regions_overlap() {
    let t = threadIdx_x() as usize;
    *DynamicSharedArray::<u32>::get().add(t) = 1; //~ data-race
    *DynamicSharedArray::<u32>::offset(32).add(t) = 2; //~ data-race
}

#[kernel]
unsafe fn neighbours_in_a_warp(out: *mut u32) {
    let i = index_1d().get();
    *out.add(i) = warp::lane_id();
    warp::sync_mask(ALL);
    let _neighbour = *out.add(i - warp::lane_id() as usize);
}

#[kernel]
#[launch_contract(domain = 1, block = (32, 1, 1))]
unsafe fn shuffle_orders_no_memory() {
    static mut TILE: SharedArray<u32, 32> = SharedArray::UNINIT;
    TILE[threadIdx_x() as usize] = 1; //~ data-race
    let other = warp::shuffle_xor_sync(ALL, threadIdx_x(), 1);
    let _seen = TILE[other as usize]; //~ data-race
}

#[kernel]
#[launch_contract(domain = 1, block = (32, 1, 1))]
unsafe fn broadcast_lane_collides() {
    static mut TILE: SharedArray<u32, 32> = SharedArray::UNINIT;
    TILE[warp::shuffle_sync(ALL, threadIdx_x(), 3) as usize] = threadIdx_x(); //~ data-race
}

#[kernel]
#[launch_contract(domain = 1, block = (32, 1, 1))]
unsafe fn signed_minimum_and_ballot() {
    static mut CELL: SharedArray<u32, 1> = SharedArray::UNINIT;
    let least = warp::redux_sync_min_i32(ALL, threadIdx_x() as i32 - 5);
    if least == -5 && warp::ballot_sync(ALL, threadIdx_x() < 2) == 3 {
        CELL[0] = threadIdx_x(); //~ data-race
    }
}

#[kernel]
fn statistics(input: &[i32], least: &DeviceAtomicI32, sum: &DeviceAtomicF32, count: &SystemAtomicU32) {
    least.fetch_min(input[index_1d().get()], Relaxed);
    sum.fetch_add(warp::shuffle_down_f32_sync(ALL, 1.0, 1), Relaxed);
    count.fetch_add(1, SeqCst);
}

#[repr(C)]
struct Totals {
    everyone: DeviceAtomicU32,
    by_parity: [BlockAtomicU32; 2], //~ narrow-scope
}

#[kernel]
fn atomics_in_a_struct(totals: &Totals) {
    totals.everyone.fetch_add(1, Relaxed);
    totals.by_parity[index_1d().get() % 2].fetch_add(1, Relaxed);
}

#[kernel]
unsafe fn lock_keeps_its_orderings(lock: &DeviceAtomicU32, total: *mut u32) {
    while lock.compare_exchange_raw(0, 1, Acquire, Relaxed) != 0 {}
    *total += 1;
    lock.swap(0, Release);
}

#[kernel]
unsafe fn block_fence_across_blocks(value: *mut u32, ready: &DeviceAtomicU32) {
    if index_1d().get() == 0 {
        *value = 1;
        threadfence_block(); //~ narrow-scope
        ready.store(1, Relaxed);
    } else if ready.load(Relaxed) == 1 {
        threadfence();
        let _seen = *value;
    }
}

#[kernel]
fn load_cannot_release(flag: &DeviceAtomicU32) {
    flag.load(Release); //~ invalid-ordering
}

#[kernel]
unsafe fn inline_ptx(sum: *mut u32) {
    let i = index_1d().get() as u32;
    let _old: u32;
    ptx_asm!("atom.cta.add.u32 %0, [%1], %2;", out("=r") _old, in("l") sum, in("r") i); //~ narrow-scope
}

#[kernel]
fn generic_fill<T: Copy>(value: T, mut out: DisjointSlice<T>) {
    if let Some(slot) = out.get_mut(index_1d()) {
        *slot = value;
    }
}

#[inline(never)]
fn generic_fill_ptx_name<T: Copy>() {
    core::hint::black_box(cuda_oxide_codegen_v1_cuda_oxide_kernel_246e25db_generic_fill::<T> as *const ());
}

#[kernel]
unsafe fn one_block_as_launched(out: *mut u32) {
    *out.add((threadIdx_x() + 8 * blockIdx_x()) as usize) = threadIdx_x();
}

struct Module;
struct LaunchConfig {
    grid_dim: (u32, u32, u32),
    block_dim: (u32, u32, u32),
}

impl Module {
    fn one_block_as_launched(&self, _stream: (), _config: LaunchConfig) {}
}

fn main() {
    generic_fill_ptx_name::<f64>();
    Module.one_block_as_launched((), LaunchConfig { grid_dim: (1, 1, 1), block_dim: (64, 1, 1) });
}

#[kernel]
fn an_unlisted_primitive_is_not_harmless() {
    unlisted::primitive(); //~ not-checked
}

#[kernel]
unsafe fn library_code_is_followed(count: *mut u32) {
    unlisted::increment(count); //~ data-race
}

macro_rules! vector_type {
    ($name:ident, $lanes:literal) => {
        #[derive(Clone, Copy)]
        struct $name([f32; $lanes]);
    };
}

vector_type!(float4, 4);

#[kernel]
unsafe fn lower_case_type_from_a_macro(input: &[float4], out: *mut float4) {
    let i = index_1d().get();
    *out.add(i) = input[i];
}
