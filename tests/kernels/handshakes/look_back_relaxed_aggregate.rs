//! A single-pass prefix sum over tiles, in which each block looks back over its predecessors.
//! Wrong: the aggregate is published with a relaxed store, which shows only when a third block
//! overtakes the second.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

const AGGREGATE: u32 = 1;
const PREFIX: u32 = 2;

// cuq: block = 64
// cuq: requires status[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn look_back(
    sums: *const u32,
    aggregates: *mut u32,
    prefixes: *mut u32,
    status: *const AtomicU32,
) {
    unsafe {
        if _thread_idx_x() != 0 {
            return;
        }
        let tile = _block_idx_x() as usize;
        let own = *sums.add(tile);
        let mut before = 0u32;
        if tile > 0 {
            *aggregates.add(tile) = own;
            (*status.add(tile)).store(AGGREGATE, Relaxed); //~ weak-ordering
            let mut other = tile - 1;
            loop {
                match (*status.add(other)).load(Acquire) {
                    AGGREGATE => {
                        before = before.wrapping_add(*aggregates.add(other));
                        other -= 1;
                    }
                    PREFIX => break before = before.wrapping_add(*prefixes.add(other)),
                    _ => core::hint::spin_loop(),
                }
            }
        }
        *prefixes.add(tile) = before.wrapping_add(own);
        (*status.add(tile)).store(PREFIX, Release);
    }
}
