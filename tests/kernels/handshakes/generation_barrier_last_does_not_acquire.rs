//! Rotates a vector several times, with a reusable grid barrier after each pass. Wrong: the
//! last block to arrive does not acquire what the others released.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

unsafe fn grid_sync(arrived: &AtomicU32, generation: &AtomicU32) {
    unsafe {
        _syncthreads();
        if _thread_idx_x() == 0 {
            let current = generation.load(Relaxed);
            fence(AcqRel);
            if arrived.fetch_add(1, Relaxed) == _grid_dim_x() - 1 { //~ weak-ordering
                arrived.store(0, Relaxed);
                generation.store(current + 1, Release); //~ weak-ordering
            } else {
                while generation.load(Acquire) == current {}
            }
        }
        _syncthreads();
    }
}

// cuq: requires *arrived == 0 && *generation == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn generation_barrier(
    values: *mut f32,
    passes: u32,
    arrived: &AtomicU32,
    generation: &AtomicU32,
) {
    unsafe {
        let i = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        let total = _grid_dim_x() * _block_dim_x();
        for _ in 0..passes {
            let next = *values.add(((i + 1) % total) as usize);
            grid_sync(arrived, generation);
            *values.add(i as usize) = next;
            grid_sync(arrived, generation);
        }
    }
}
