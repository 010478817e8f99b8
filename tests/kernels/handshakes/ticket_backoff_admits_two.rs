//! A ticket lock whose waiters back off for longer each time. Wrong: the ticket after the one
//! being served goes in as well.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 256
// cuq: requires *next == 0 && *serving == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_backoff(next: &AtomicU32, serving: &AtomicU32, total: *mut u32) {
    unsafe {
        if _thread_idx_x() % 32 != 0 {
            return;
        }
        let ticket = next.fetch_add(1, Relaxed);
        let mut delay = 8u32;
        while serving.load(Acquire) + 1 < ticket {
            asm!("nanosleep.u32 {};", in(reg32) delay);
            delay = (delay * 2).min(1024);
        }
        *total += 1; //~ data-race
        serving.store(ticket + 1, Release);
    }
}
