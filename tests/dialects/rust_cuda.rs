//! A `//~ code` label marks a fair place for that diagnostic. A kernel without one is correct.
use cuda_std::thread::*;
use cuda_std::{address_space, kernel, shared, warp};

#[address_space(shared)]
static mut TILE: [u32; 64] = [0; 64];
static mut GLOBAL: [u32; 64] = [0; 64];

#[kernel]
pub unsafe fn shared_static(out: *mut u32) {
    let t = thread_idx_x() as usize;
    TILE[t] = t as u32;
    sync_threads();
    *out.add(index_1d() as usize) = TILE[63 - t];
}

#[kernel]
pub unsafe fn ordinary_static_is_global() {
    GLOBAL[thread_idx_x() as usize] = index_1d(); //~ data-race
}

#[kernel]
pub unsafe fn counting_barrier_orders_memory(out: *mut u32) {
    let cells = shared::dynamic_shared_mem::<u32>();
    *cells.add(thread_idx_x() as usize) = 1;
    let count = sync_threads_count(1);
    *out.add(index_1d() as usize) = *cells + count;
}

#[kernel]
pub unsafe fn divergent_barrier() {
    if thread_idx_x() < 4 {
        sync_threads(); //~ barrier-divergence
    }
    sync_threads();
}

// cuq: block = 32
#[kernel]
pub unsafe fn warp_barrier() {
    let t = thread_idx_x();
    TILE[t as usize] = t;
    warp::sync_warp(u32::MAX);
    let _seen = TILE[t as usize ^ 1];
}

// cuq: block = 32
#[kernel]
pub unsafe fn shuffle_orders_no_memory() {
    let t = thread_idx_x();
    TILE[t as usize] = t; //~ data-race
    let (other, _) = warp::warp_shuffle_xor(u32::MAX, t, 1, 32);
    let _seen = TILE[other as usize]; //~ data-race
}

macro_rules! shared_words {
    ($name:ident) => {
        #[address_space(shared)]
        static mut $name: [u32; 64] = [0; 64];
    };
}
shared_words!(WORDS);

// cuq: block = 64, grid = 2
#[kernel]
pub unsafe fn shared_static_that_a_macro_names() {
    WORDS[thread_idx_x() as usize] = 1;
}
