//! Whoever wins the election fills the table; the others wait for it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn initialise_once(state: &AtomicU32, table: *mut u32, out: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if state.compare_exchange(0, 1, Relaxed, Relaxed).is_ok() {
            *table = 7;
            state.store(2, Release);
        } else {
            while state.load(Acquire) != 2 {}
        }
        *out.add(i) = *table;
    }
}
