//! A transfer holds the locks of both accounts.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_locks(pairs: *const u32, locks: *const AtomicU32, balances: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        let (from, to) = (*pairs.add(2 * i) as usize, *pairs.add(2 * i + 1) as usize);
        if from == to {
            return;
        }
        let (low, high) = (from.min(to), from.max(to));
        while (*locks.add(low))
            .compare_exchange(0, 1, Acquire, Relaxed)
            .is_err()
        {}
        while (*locks.add(high))
            .compare_exchange(0, 1, Acquire, Relaxed)
            .is_err()
        {}
        *balances.add(from) = to as u32;
        (*locks.add(high)).store(0, Release);
        (*locks.add(low)).store(0, Release);
    }
}
