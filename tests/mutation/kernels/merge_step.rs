//! One step of a bitonic merge in global memory, at a distance of 2 to the power `step`.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::nvptx::*;

// cuq: block = 256
// cuq: requires size >= 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn merge_step(keys: *mut u32, n: u32, size: u32, step: u32) {
    unsafe {
        let t = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        let stride = 1u32 << (step & 15);
        let pos = t / stride * 2 * stride + t % stride;
        if pos + stride < n {
            let (x, y) = (*keys.add(pos as usize), *keys.add((pos + stride) as usize));
            if (x > y) == (pos & size == 0) {
                *keys.add(pos as usize) = y;
                *keys.add((pos + stride) as usize) = x;
            }
        }
    }
}
