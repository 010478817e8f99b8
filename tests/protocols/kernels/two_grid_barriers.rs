//! Two grid barriers share one counter.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_grid_barriers(a: *mut u32, c: *mut u32, arrived: &AtomicU32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        let n = (_grid_dim_x() * _block_dim_x()) as usize;
        let sync = |round: u32| {
            _syncthreads();
            if t == 0 {
                fence(Release);
                arrived.fetch_add(1, Relaxed);
                while arrived.load(Acquire) < round * _grid_dim_x() {}
            }
            _syncthreads();
        };
        *a.add(i) = 1;
        sync(1);
        *c.add(i) = *a.add(n - 1 - i);
        sync(2);
        *a.add(i) = *c.add(n - 1 - i);
    }
}
