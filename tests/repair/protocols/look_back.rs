//! Decoupled look-back. A status word holds a block's own sum, or says that its prefix is ready.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering};

const SUM: u32 = 1 << 16;
const READY: u32 = 1 << 17;

// cuq: block = 1, grid = 3
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn look_back(
    sums: *const u16,
    status: *const AtomicU32,
    prefixes: *mut u32,
) {
    unsafe {
        let block = _block_idx_x() as usize;
        let mut total = u32::from(*sums.add(block));
        let own = &*status.add(block);
        own.store(SUM | total, Ordering::Release);
        let mut earlier = block;
        while earlier > 0 {
            let seen = (*status.add(earlier - 1)).load(Ordering::Acquire);
            if seen == READY {
                total = total.wrapping_add(*prefixes.add(earlier - 1));
                break;
            } else if seen != 0 {
                total = total.wrapping_add(seen % SUM);
                earlier -= 1;
            }
        }
        *prefixes.add(block) = total;
        own.store(READY, Ordering::Release);
    }
}
