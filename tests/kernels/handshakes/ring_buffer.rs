//! Block 0 streams values to block 1 through a ring of four slots. Correct: the head hands a
//! slot to the consumer, and the tail hands it back.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

const SLOTS: u32 = 4;

// cuq: block = 1, grid = 2
// cuq: requires *head == 0 && *tail == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ring_buffer(
    ring: *mut u32,
    head: &AtomicU32,
    tail: &AtomicU32,
    out: *mut u32,
    n: u32,
) {
    unsafe {
        for item in 0..n {
            let slot = ring.add((item % SLOTS) as usize);
            if _block_idx_x() == 0 {
                while item - tail.load(Acquire) >= SLOTS {}
                *slot = item;
                head.store(item + 1, Release);
            } else {
                while head.load(Acquire) <= item {}
                *out.add(item as usize) = *slot;
                tail.store(item + 1, Release);
            }
        }
    }
}
