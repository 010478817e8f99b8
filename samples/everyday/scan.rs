//! Running totals within each block, in place: a barrier separates every read from the next write.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scan(values: *mut u32) {
    unsafe {
        let totals: *mut u32;
        asm!(".shared .align 4 .b8 totals[256];", "cvta.shared.u64 {}, totals;", out(reg64) totals);
        let t = _thread_idx_x() as usize;
        let mine = values.add(_block_idx_x() as usize * 64 + t);

        *totals.add(t) = *mine;
        for round in 0..6 {
            _syncthreads();
            let earlier = t.checked_sub(1 << round).map_or(0, |k| *totals.add(k));
            _syncthreads();
            *totals.add(t) += earlier;
        }
        *mine = *totals.add(t);
    }
}
