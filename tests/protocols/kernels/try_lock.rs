//! The critical section is inside the retry loop.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn try_lock(lock: &AtomicU32, total: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let mut done = false;
        while !done {
            if lock.compare_exchange(0, 1, Acquire, Relaxed).is_ok() {
                *total ^= t as u32;
                lock.store(0, Release);
                done = true;
            }
        }
    }
}
