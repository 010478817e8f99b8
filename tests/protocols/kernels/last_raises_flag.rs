//! The last block to arrive raises a flag for all the others.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn last_raises_flag(
    data: *mut u32,
    arrived: &AtomicU32,
    go: &AtomicU32,
    out: *mut u32,
) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        *data.add(i) = 1;
        _syncthreads();
        if t == 0 {
            fence(AcqRel);
            if arrived.fetch_add(1, Relaxed) == _grid_dim_x() - 1 {
                fence(AcqRel);
                go.store(1, Relaxed);
            }
            while go.load(Acquire) == 0 {}
        }
        _syncthreads();
        *out.add(i) = *data.add(t);
    }
}
