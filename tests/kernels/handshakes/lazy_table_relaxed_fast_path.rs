//! The first thread to need a table builds it under a lock, after checking twice. Wrong: the
//! check outside the lock is relaxed, so a thread that skips the lock is not ordered after the
//! builder.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicBool, Ordering::*};

// cuq: requires *built == 0 && *lock == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn lazy_table(
    built: &AtomicBool,
    lock: &AtomicBool,
    table: *mut u32,
    out: *mut u32,
) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if !built.load(Relaxed) { //~ weak-ordering
            while lock.compare_exchange_weak(false, true, Acquire, Relaxed).is_err() {}
            if !built.load(Relaxed) {
                (0..4).for_each(|k| *table.add(k) = 1 << k);
                built.store(true, Release);
            }
            lock.store(false, Release);
        }
        *out.add(i) = *table.add(i % 4);
    }
}
