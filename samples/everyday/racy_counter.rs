//! Counts the negative values with a plain `+=`, which races. The quick fix makes it atomic.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn count_negative(values: &[i32], count: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if i < values.len() && values[i] < 0 {
            *count += 1;
        }
    }
}
