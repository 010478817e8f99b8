//! A ticket lock whose holder reads the serving counter again to advance it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_by_reloading(
    next: &AtomicU32,
    serving: &AtomicU32,
    total: *mut u32,
) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let ticket = next.fetch_add(1, Relaxed);
        while serving.load(Relaxed) != ticket {}
        fence(Acquire);
        *total ^= t as u32;
        serving.store(serving.load(Relaxed).wrapping_add(1), Release);
    }
}
