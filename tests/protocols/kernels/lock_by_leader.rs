//! Thread 0 holds the lock for its whole block.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn lock_by_leader(lock: &AtomicU32, sums: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let b = _block_idx_x() as usize;
        if t == 0 {
            while lock.compare_exchange(0, 1, Acquire, Relaxed).is_err() {}
        }
        _syncthreads();
        *sums.add(t) ^= b as u32;
        _syncthreads();
        if t == 0 {
            lock.store(0, Release);
        }
    }
}
