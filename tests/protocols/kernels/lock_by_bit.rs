//! A lock that is one bit of a word.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn lock_by_bit(lock: &AtomicU32, total: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        while lock.fetch_or(1, Relaxed) & 1 != 0 {}
        fence(Acquire);
        *total ^= i as u32;
        fence(Release);
        lock.fetch_and(!1, Relaxed);
    }
}
