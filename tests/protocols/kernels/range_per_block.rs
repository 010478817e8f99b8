//! A leader reserves a range and tells its block where it starts.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::{asm, nvptx::*};
use core::sync::atomic::{AtomicU32, Ordering::*};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn range_per_block(cursor: &AtomicU32, out: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let b = _block_idx_x() as usize;
        let base: *mut u32;
        asm!(".shared .align 4 .b8 base[4];", "cvta.shared.u64 {}, base;", out(reg64) base);
        if t == 0 {
            *base = cursor.fetch_add(_block_dim_x(), Relaxed);
        }
        _syncthreads();
        *out.add(*base as usize + t) = b as u32;
    }
}
