//! Takes a value from a flag, writes it out and hands it on. Acquire orders the write after
//! whatever came before the flag was set, and Release publishes it.
#![no_std]

use core::sync::atomic::{AtomicU32, Ordering};

/// # Safety
/// `out` is valid for writes.
pub unsafe fn relay(flag: &AtomicU32, out: *mut u32) {
    let value = flag.load(Ordering::Acquire);
    unsafe { *out = value };
    flag.store(1, Ordering::Release);
}
