//! Each kernel is correct if `mistake` is 0, and has a race otherwise.
#![allow(static_mut_refs)]
use cuda_device::{async_copy::*, barrier::*, cluster::*, shared::*, tcgen05::*, tma::*, wgmma::*, wmma::*, *};

static mut TILE: SharedArray<u32, 1024> = SharedArray::UNINIT;
static mut CELL: SharedArray<u32, 1> = SharedArray::UNINIT;
static mut GATE: Barrier = Barrier(0);

fn word(index: u32) -> *mut u32 {
    (&raw mut TILE).cast::<u32>().wrapping_add(index as usize)
}

fn open(count: u32) {
    if threadIdx_x() == 0 {
        mbarrier_init(&raw mut GATE, count);
    }
    sync_threads();
}

// cuq: block = 2
#[kernel]
unsafe fn copies(src: *const u32, out: *mut u32, mistake: bool) {
    let t = threadIdx_x();
    cp_async_ca_4(word(t), src);
    if !mistake {
        cp_async_wait_all();
    }
    unsafe { *out.add(t as usize) = *word(t) };
}

// cuq: block = 2
// cuq: box map = (8) of u32
#[kernel]
unsafe fn tensor_copies(map: *const [u64; 16], out: *mut u32, mistake: bool) {
    open(2);
    let token = if threadIdx_x() == 0 {
        cp_async_bulk_tensor_1d_g2s(word(0).cast(), map, 0, &raw mut GATE);
        mbarrier_arrive_expect_tx(&raw const GATE, 1, 32)
    } else {
        mbarrier_arrive(&raw const GATE)
    };
    while !mistake && !mbarrier_try_wait(&raw const GATE, token) {}
    unsafe { *out.add(threadIdx_x() as usize) = *word(7) };
}

// cuq: block = 1
#[kernel]
#[cluster_launch(2, 1, 1)]
unsafe fn peers(mistake: bool) {
    cluster_sync();
    unsafe { *word(0) = 1 };
    if !mistake {
        cluster_sync();
    }
    dsmem_read_u32(word(0), 1 - cluster_ctaidX());
    cluster_sync();
}

// cuq: block = 32
#[kernel]
unsafe fn warp_matrices(out: *mut f32, mistake: bool) {
    let t = threadIdx_x();
    let column = if (8..16).contains(&t) { 4 } else { 0 };
    stmatrix_m8n8_x2(word(t % 8 * 8 + column).cast(), t, t);
    if !mistake {
        warp::sync_mask(u32::MAX);
    }
    let sums = mma_m16n8k8_f32_f16([0.0; 4], ldmatrix_x2_trans(word(t * 4)), ldmatrix_x1(word(t * 4)));
    unsafe { *out.add(t as usize) = sums[3] };
}

// cuq: block = 128
#[kernel]
unsafe fn warpgroups(out: *mut f32, mistake: bool) {
    let (mut sums, tile) = ([[0.0; 8]; 4], make_smem_desc(word(0).cast()));
    wgmma_fence();
    wgmma_mma_m64n64k16_f32_bf16(&mut sums, tile, tile);
    wgmma_commit_group();
    if !mistake {
        wgmma_wait_group::<0>();
    }
    unsafe { *out.add(threadIdx_x() as usize) = sums[3][7] };
    wgmma_wait_group::<0>();
}

// cuq: block = 32
#[kernel]
unsafe fn tensor_memory(out: *mut f32, mistake: bool) {
    tcgen05_alloc((&raw mut CELL).cast(), 32);
    open(1);
    let address = unsafe { CELL[0] };
    if threadIdx_x() == 0 {
        let tile = cvta_generic_to_shared_offset(word(0).cast()) >> 4 & 0x3fff | 8 << 16 | 16 << 32 | 1 << 46;
        tcgen05_mma_f16(address, tile, tile, 4 << 24 | 1 << 17, false);
        tcgen05_commit((&raw mut GATE).cast());
    }
    while !mistake && !mbarrier_try_wait_parity(&raw const GATE, 0) {}
    let sums = tcgen05_ld_16x256b_pure(address);
    tcgen05_load_wait();
    unsafe { *out.add(threadIdx_x() as usize) = sums.data[3] };
    tcgen05_dealloc(address, 32);
}

fn main() {}
