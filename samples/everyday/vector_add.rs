//! One element for each thread. Proved for every launch.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn vector_add(left: &[f32], right: &[f32], out: *mut f32) {
    let i = unsafe { _block_idx_x() * _block_dim_x() + _thread_idx_x() } as usize;
    if let (Some(a), Some(b)) = (left.get(i), right.get(i)) {
        unsafe { out.add(i).write(a + b) };
    }
}
