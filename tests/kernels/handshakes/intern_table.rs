//! Threads intern keys in an open-addressed table whose slots are claimed by compare-and-swap.
//! Correct: a slot's key is read only after its state was acquired as full.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

const SLOTS: u32 = 1024;
const EMPTY: u32 = 0;
const BUSY: u32 = 1;
const FULL: u32 = 2;

// cuq: requires states[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn intern_table(
    input: *const u32,
    n: u32,
    states: *const AtomicU32,
    keys: *mut u32,
    ids: *mut u32,
) {
    unsafe {
        let i = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        if i >= n {
            return;
        }
        let key = *input.add(i as usize);
        let home = key.wrapping_mul(0x9e37_79b9) >> 22;
        for probe in 0..SLOTS {
            let slot = ((home + probe) % SLOTS) as usize;
            let state = &*states.add(slot);
            if state.compare_exchange(EMPTY, BUSY, Relaxed, Relaxed).is_ok() {
                *keys.add(slot) = key;
                state.store(FULL, Release);
            } else {
                while state.load(Acquire) != FULL {}
            }
            if *keys.add(slot) == key {
                *ids.add(i as usize) = slot as u32;
                return;
            }
        }
    }
}
