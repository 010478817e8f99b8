//! The readers poll with an atomic that changes nothing.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn poll_by_compare_exchange(data: *mut u32, flag: &AtomicU32, out: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if i == 0 {
            *data = 7;
            fence(Release);
            flag.swap(1, Relaxed);
        } else {
            while flag.compare_exchange(1, 1, Relaxed, Relaxed).is_err() {}
            fence(Acquire);
            *out.add(i) = *data;
        }
    }
}
