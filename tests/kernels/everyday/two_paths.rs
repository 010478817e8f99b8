//! Doubles a vector, four elements per thread once it is long. Correct: the long path gives
//! each thread four elements of its own.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

const LONG: usize = 1_000_000;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_paths(values: *mut f32, n: usize) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        let mine = if n < LONG { i..i + 1 } else { 4 * i..4 * i + 4 };
        for k in mine.start..mine.end.min(n) {
            *values.add(k) *= 2.0;
        }
    }
}
