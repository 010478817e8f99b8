//! Waits a limited time for a table, and falls back on a default. Correct: the table is read
//! only if the wait succeeded.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

const ATTEMPTS: u32 = 1000;

// cuq: requires *ready == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn timed_wait(table: *mut u32, ready: &AtomicU32, out: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if i == 0 {
            *table = 7;
            ready.store(1, Release);
            return;
        }
        let mut attempts = 0;
        while attempts < ATTEMPTS && ready.load(Acquire) == 0 {
            attempts += 1;
        }
        *out.add(i) = if attempts < ATTEMPTS { *table } else { 0 };
    }
}
