//! The last block sums and sets the counter back for the next launch.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn last_block_resets(partials: *mut u32, done: *mut u32, out: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let b = _block_idx_x() as usize;
        if t == 0 {
            *partials.add(b) = b as u32;
            fence(Release);
            if AtomicU32::from_ptr(done).fetch_add(1, Relaxed) + 1 == _grid_dim_x() {
                fence(Acquire);
                *out = (0.._grid_dim_x() as usize).fold(0, |all, k| all ^ *partials.add(k));
                *done = 0;
            }
        }
    }
}
