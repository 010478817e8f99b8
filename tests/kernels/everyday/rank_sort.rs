//! Sorts a tile by counting, for each element, those that go before it. Correct: ties are
//! broken by position, so the ranks are distinct.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rank_sort(keys: *const u32, order: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let start = _block_idx_x() as usize * 32;
        let tile = core::slice::from_raw_parts(keys.add(start), 32);
        let rank = (0..32).filter(|&other| (tile[other], other) < (tile[t], t)).count();
        *order.add(start + rank) = t as u32;
    }
}
