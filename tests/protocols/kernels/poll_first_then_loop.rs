//! The flag is read once before the loop and again inside it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn poll_first_then_loop(data: *mut u32, flag: &AtomicU32, out: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if i == 0 {
            *data = 7;
            flag.store(1, Release);
        } else {
            let mut seen = flag.load(Acquire);
            while seen == 0 {
                seen = flag.load(Acquire);
            }
            *out.add(i) = *data;
        }
    }
}
