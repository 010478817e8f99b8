//! Two blocks pass one cell back and forth, round after round.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 1, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ping_pong(
    cell: *mut u32,
    sent: &AtomicU32,
    taken: &AtomicU32,
    out: *mut u32,
    rounds: u32,
) {
    unsafe {
        let b = _block_idx_x() as usize;
        for round in 0..rounds {
            if b == 0 {
                while taken.load(Acquire) != round {}
                *cell = round;
                sent.store(round + 1, Release);
            } else {
                while sent.load(Acquire) != round + 1 {}
                *out.add(round as usize) = *cell;
                taken.store(round + 1, Release);
            }
        }
    }
}
