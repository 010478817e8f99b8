//! Scales a vector, one element per thread. Wrong: the index is cut to 16 bits, so threads
//! 65,536 apart share an element.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scale_rows(values: *mut f32, n: u32, factor: f32) {
    unsafe {
        let i = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        if i < n {
            *values.add(i as u16 as usize) *= factor; //~ data-race
        }
    }
}
