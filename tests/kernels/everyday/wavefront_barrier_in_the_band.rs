//! Fills a 32 x 32 table one anti-diagonal at a time. Wrong: only the threads on the diagonal
//! wait at the first barrier.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wavefront(tables: *mut u32) {
    unsafe {
        let row = _thread_idx_x() as usize;
        let table = tables.add(_block_idx_x() as usize * 33 * 33);
        for diagonal in 0..63 {
            if row <= diagonal && diagonal - row < 32 { //~ barrier-divergence
                let cell = table.add((row + 1) * 33 + diagonal - row + 1);
                let best = (*cell.sub(1)).max(*cell.sub(33));
                _syncthreads(); //~ barrier-divergence
                *cell = best;
            }
            _syncthreads();
        }
    }
}
