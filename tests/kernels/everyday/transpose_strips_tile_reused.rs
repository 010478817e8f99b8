//! Each block transposes a strip of 8 x 8 tiles, one after another. Wrong: the next tile is
//! loaded while slower threads still read this one.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

// cuq: block = (8, 8)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transpose_strips(from: *const f32, to: *mut f32, tiles: usize) {
    unsafe {
        let tile: *mut f32;
        asm!(".shared .align 4 .b8 tile[288];", "cvta.shared.u64 {}, tile;", out(reg64) tile);
        let (x, y) = (_thread_idx_x() as usize, _thread_idx_y() as usize);
        for step in 0..tiles {
            let at = (_block_idx_x() as usize * tiles + step) * 64 + y * 8 + x;
            *tile.add(y * 9 + x) = *from.add(at); //~ data-race
            _syncthreads();
            *to.add(at) = *tile.add(x * 9 + y); //~ data-race
        }
    }
}
