//! An in-place prefix sum in which each upper half adds the last element of its lower half.
//! Correct: a barrier follows every level.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn sklansky_scan(data: *mut f32) {
    unsafe {
        let sums: *mut f32;
        asm!(".shared .align 4 .b8 sums[1024];", "cvta.shared.u64 {}, sums;", out(reg64) sums);
        let t = _thread_idx_x() as usize;
        let tile = data.add(_block_idx_x() as usize * 256);
        for k in [t, t + 128] {
            *sums.add(k) = *tile.add(k);
        }
        _syncthreads();
        for level in 0..8 {
            let half = 1 << level;
            let last = (t >> level << (level + 1)) + half - 1;
            *sums.add(last + 1 + (t & (half - 1))) += *sums.add(last);
            _syncthreads();
        }
        for k in [t, t + 128] {
            *tile.add(k) = *sums.add(k);
        }
    }
}
