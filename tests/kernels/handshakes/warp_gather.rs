//! Each block publishes a value, and its lanes then wait for the blocks before it, one lane to
//! each. Correct: every lane acquires the flag of the value that it reads.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

unsafe fn all_lanes(ready: bool) -> bool {
    let all: u32;
    unsafe {
        asm!("{{ .reg .pred p, q;", "setp.ne.u32 p, {}, 0;", "vote.sync.all.pred q, p, 0xffffffff;", "selp.u32 {}, 1, 0, q; }}", in(reg32) ready as u32, out(reg32) all);
    }
    all != 0
}

// cuq: block = 32
// cuq: requires flags[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warp_gather(values: *mut u32, flags: *const AtomicU32, seen: *mut u32) {
    unsafe {
        let (lane, block) = (_thread_idx_x() as usize, _block_idx_x() as usize);
        if lane == 0 {
            *values.add(block) = block as u32;
            (*flags.add(block)).store(1, Release);
        }
        let has_partner = lane < block;
        while !all_lanes(!has_partner || (*flags.add(block - 1 - lane)).load(Relaxed) != 0) {}
        fence(Acquire);
        if has_partner {
            *seen.add(block * 32 + lane) = *values.add(block - 1 - lane);
        }
    }
}
