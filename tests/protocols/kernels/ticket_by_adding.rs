//! A ticket lock whose holder adds one to the serving counter.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_by_adding(next: &AtomicU32, serving: &AtomicU32, total: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let ticket = next.fetch_add(1, Relaxed);
        while serving.load(Acquire) != ticket {}
        *total ^= t as u32;
        fence(Release);
        serving.fetch_add(1, Relaxed);
    }
}
