//! Relaxes a tile until no element changes. Wrong: thread 0 clears the flag while slower
//! threads have yet to read it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn converge(labels: *mut u32) {
    unsafe {
        let changed: *mut u32;
        asm!(".shared .align 4 .b8 changed[4];", "cvta.shared.u64 {}, changed;", out(reg64) changed);
        let flag = AtomicU32::from_ptr(changed);
        let t = _thread_idx_x() as usize;
        let tile = labels.add(_block_idx_x() as usize * 64);
        loop {
            if t == 0 {
                *changed = 0; //~ data-race
            }
            let left = *tile.add(t.saturating_sub(1));
            _syncthreads();
            if left < *tile.add(t) {
                *tile.add(t) = left;
                flag.store(1, Relaxed);
            }
            _syncthreads();
            if *changed == 0 { //~ data-race
                break;
            }
        }
    }
}
