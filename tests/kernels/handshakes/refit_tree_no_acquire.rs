//! Sums a binary heap from its leaves: the second thread to reach a node computes it and goes
//! on. Wrong: the second thread reads its sibling's child without acquiring it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

// cuq: requires visits[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn refit_tree(sums: *mut f32, visits: *const AtomicU32, leaves: u32) {
    unsafe {
        let i = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        if i >= leaves {
            return;
        }
        let mut node = (leaves + i) as usize / 2;
        while node > 0 {
            fence(Release);
            if (*visits.add(node)).fetch_add(1, Relaxed) == 0 { //~ weak-ordering
                return;
            }
            *sums.add(node) = *sums.add(2 * node) + *sums.add(2 * node + 1); //~ weak-ordering
            node /= 2;
        }
    }
}
