//! The smallest value of each block, for any block size up to the 1,024 that the array holds.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn minimum(values: *const u32, minima: *mut u32) {
    unsafe {
        let best: *mut u32;
        asm!(".shared .align 4 .b8 best[4096];", "cvta.shared.u64 {}, best;", out(reg64) best);
        let t = _thread_idx_x() as usize;
        let mut left = _block_dim_x() as usize;

        *best.add(t) = *values.add(_block_idx_x() as usize * left + t);
        while left > 1 {
            _syncthreads();
            let kept = left.div_ceil(2);
            if t + kept < left {
                *best.add(t) = (*best.add(t)).min(*best.add(t + kept));
            }
            left = kept;
        }
        if t == 0 {
            *minima.add(_block_idx_x() as usize) = *best;
        }
    }
}
