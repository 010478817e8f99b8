//! A 1-D convolution over a grid-stride loop. Neighbours are read from a buffer nobody writes.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn convolve(signal: &[f32], taps: &[f32], out: *mut f32) {
    unsafe {
        let threads = (_grid_dim_x() * _block_dim_x()) as usize;
        let mut at = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        while at + taps.len() <= signal.len() {
            let mut sum = 0.0;
            for (k, tap) in taps.iter().enumerate() {
                sum += tap * signal[at + k];
            }
            *out.add(at) = sum;
            at += threads;
        }
    }
}
