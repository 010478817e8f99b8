//! Two blocks take turns at a counter with Peterson's lock. Wrong: without the second fence
//! each block can miss the other's announcement, and both go in.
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
        mine.store(1, Relaxed); //~ weak-ordering
        fence(SeqCst); //~ weak-ordering
        turn.store(1 - me, Release); //~ weak-ordering
        while theirs.load(Acquire) == 1 && turn.load(Acquire) != me {} //~ weak-ordering
        *counter += 1;
        mine.store(0, Release);
    }
}
