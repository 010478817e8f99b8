//! Block 0 rewrites a pair under a sequence number, and other blocks retry until they read it
//! unchanged. Correct: the pair is read and written with relaxed atomics, so a torn read is
//! only discarded.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

// cuq: block = 1
// cuq: requires *sequence == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn versioned_snapshot(
    sequence: &AtomicU32,
    pair: &[AtomicU32; 2],
    out: *mut u32,
) {
    unsafe {
        let block = _block_idx_x() as usize;
        if block == 0 {
            sequence.store(1, Relaxed);
            fence(Release);
            pair[0].store(3, Relaxed);
            pair[1].store(4, Relaxed);
            sequence.store(2, Release);
            return;
        }
        *out.add(block) = loop {
            let before = sequence.load(Acquire);
            let sum = pair[0].load(Relaxed) ^ pair[1].load(Relaxed);
            fence(Acquire);
            if before % 2 == 0 && sequence.load(Relaxed) == before {
                break sum;
            }
        };
    }
}
