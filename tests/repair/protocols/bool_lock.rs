//! A test-and-test-and-set lock on a byte, taken by one thread of each block.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicBool, Ordering};

// cuq: block = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bool_lock(lock: &AtomicBool, last: *mut u32) {
    loop {
        if !lock.swap(true, Ordering::Acquire) {
            break;
        }
        while lock.load(Ordering::SeqCst) {}
    }
    unsafe { *last = _block_idx_x() };
    lock.store(false, Ordering::Release);
}
