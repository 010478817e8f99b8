//! Two blocks swap values, with a grid barrier before and after each read.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

// cuq: block = 1, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn grid_barrier_in_loop(cells: *mut u32, arrived: &AtomicU32, rounds: u32) {
    unsafe {
        let b = _block_idx_x() as usize;
        let mut seen = 0;
        for round in 0..rounds {
            if round % 2 == 0 {
                *cells.add(b) = seen;
            } else {
                seen = *cells.add(1 - b);
            }
            fence(Release);
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Acquire) < 2 * (round + 1) {}
        }
    }
}
