//! Doubles a vector, four elements per thread once it is long. Wrong: on the long path the
//! threads are only three elements apart.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

const LONG: usize = 1_000_000;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_paths(values: *mut f32, n: usize) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        let mine = if n < LONG { i..i + 1 } else { 3 * i..3 * i + 4 };
        for k in mine.start..mine.end.min(n) {
            *values.add(k) *= 2.0; //~ data-race
        }
    }
}
