//! The leader tells its block that it is last, and the block resets the counter.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::{asm, nvptx::*};
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn last_block_tells_and_resets(partials: *mut u32, done: &AtomicU32, out: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let b = _block_idx_x() as usize;
        let is_last: *mut u32;
        asm!(".shared .align 4 .b8 is_last[4];", "cvta.shared.u64 {}, is_last;", out(reg64) is_last);
        if t == 0 {
            *partials.add(b) = 1;
            fence(AcqRel);
            let ticket = done.fetch_add(1, Relaxed);
            fence(AcqRel);
            *is_last = (ticket + 1 == _grid_dim_x()) as u32;
        }
        _syncthreads();
        if *is_last != 0 && t < _grid_dim_x() as usize {
            *out.add(t) = *partials.add(t);
            if t == 0 {
                done.store(0, Relaxed);
            }
        }
    }
}
