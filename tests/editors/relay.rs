//! Four blocks take turns, and the last reads what the first wrote.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering};

// cuq: block = 1, grid = 4
// cuq: requires *turn == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn relay(data: *mut u32, turn: &AtomicU32, out: *mut u32) {
    unsafe {
        let b = _block_idx_x() as u32;
        while turn.load(Ordering::Acquire) != b {}
        match b {
            0 => *data = 42,
            3 => *out = *data,
            _ => {}
        }
        turn.store(b + 1, Ordering::Relaxed);
    }
}
