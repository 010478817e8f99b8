//! Two blocks take turns at a counter with Peterson's lock. Correct: SeqCst fences put each
//! block's announcement before its look at the other.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

// cuq: block = 1, grid = 2
// cuq: requires wants[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn peterson(wants: *const AtomicU32, turn: &AtomicU32, counter: *mut u32) {
    unsafe {
        let me = _block_idx_x();
        let (mine, theirs) = (&*wants.add(me as usize), &*wants.add(1 - me as usize));
        mine.store(1, Relaxed);
        fence(SeqCst);
        turn.store(1 - me, Release);
        fence(SeqCst);
        while theirs.load(Acquire) == 1 && turn.load(Acquire) != me {}
        *counter += 1;
        mine.store(0, Release);
    }
}
