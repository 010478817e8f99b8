//! Every fourth thread updates a setting and the rest read it, under a readers-writer lock.
//! Correct: a reader releases as it leaves, so the next writer comes after its read.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

const WRITER: u32 = 1 << 31;

// cuq: requires *state == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn readers_writer(state: &AtomicU32, setting: *mut u32, out: *mut u32) {
    unsafe {
        let i = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        if i % 4 == 3 {
            while state.compare_exchange(0, WRITER, Acquire, Relaxed).is_err() {}
            *setting = i;
            state.store(0, Release);
        } else {
            loop {
                let readers = state.load(Relaxed);
                if readers != WRITER && state.compare_exchange(readers, readers + 1, Acquire, Relaxed).is_ok()
                {
                    break;
                }
            }
            *out.add(i as usize) = *setting;
            fence(Release);
            state.fetch_sub(1, Relaxed);
        }
    }
}
