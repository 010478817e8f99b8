//! A ticket lock whose ordering comes from fences.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering, fence};

#[repr(C)]
pub struct Tickets {
    next: AtomicU32,
    turn: AtomicU32,
}

// cuq: block = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_lock(tickets: &Tickets, last: *mut u32) {
    let me = unsafe { _block_idx_x() };
    // The backend drops this ordering.
    let mine = tickets.next.fetch_add(1, Ordering::AcqRel);
    while tickets.turn.load(Ordering::Relaxed) != mine {}
    fence(Ordering::Acquire);
    unsafe { *last = me };
    fence(Ordering::Release);
    tickets.turn.fetch_add(1, Ordering::Relaxed);
}
