//! Each even lane adds its neighbour's element, in a vector that may end within a warp.
//! Correct: all lanes shuffle, and those past the end offer zero.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

unsafe fn neighbour(value: u32) -> u32 {
    let other: u32;
    unsafe { asm!("shfl.sync.bfly.b32 {}, {}, 1, 31, 0xffffffff;", out(reg32) other, in(reg32) value) }
    other
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ragged_shuffle(input: *const u32, n: usize, out: *mut u32) {
    unsafe {
        let pairs: *mut u32;
        asm!(".shared .align 4 .b8 pairs[256];", "cvta.shared.u64 {}, pairs;", out(reg64) pairs);
        let (t, i) = (_thread_idx_x() as usize, _block_idx_x() as usize * 64 + _thread_idx_x() as usize);
        let own = if i < n { *input.add(i) } else { 0 };
        *pairs.add(t) = own ^ neighbour(own);
        _syncthreads();
        *out.add(i) = *pairs.add(63 - t);
    }
}
