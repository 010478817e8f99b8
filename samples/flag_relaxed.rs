//! Takes a value from a flag, writes it out and hands it on. Relaxed orders the write with
//! neither the thread that set the flag nor the one that reads it next.
#![no_std]

use core::sync::atomic::{AtomicU32, Ordering};

/// # Safety
/// `out` is valid for writes.
pub unsafe fn relay(flag: &AtomicU32, out: *mut u32) {
    let value = flag.load(Ordering::Relaxed);
    unsafe { *out = value };
    flag.store(1, Ordering::Relaxed);
}
