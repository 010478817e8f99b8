//! Moves money between pairs of accounts, each of which has a lock. Correct: both locks are
//! taken, the lower first.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

unsafe fn lock(locks: *const AtomicU32, account: usize) {
    while unsafe { &*locks.add(account) }.compare_exchange(0, 1, Acquire, Relaxed).is_err() {}
}

unsafe fn unlock(locks: *const AtomicU32, account: usize) {
    unsafe { &*locks.add(account) }.store(0, Release);
}

// cuq: requires locks[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transfers(
    payers: *const u32,
    payees: *const u32,
    n: u32,
    locks: *const AtomicU32,
    balances: *mut f32,
) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if i >= n as usize {
            return;
        }
        let (from, to) = (*payers.add(i) as usize, *payees.add(i) as usize);
        if from == to {
            return;
        }
        lock(locks, from.min(to));
        lock(locks, from.max(to));
        *balances.add(from) -= 1.0;
        *balances.add(to) += 1.0;
        unlock(locks, from);
        unlock(locks, to);
    }
}
