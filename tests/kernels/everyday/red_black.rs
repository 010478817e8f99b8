//! One colour of a Gauss-Seidel sweep, in place. Correct: a cell's four neighbours all have the
//! other colour.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn red_black(grid: *mut f32, width: u32, height: u32, colour: u32) {
    unsafe {
        let x = _block_idx_x() * _block_dim_x() + _thread_idx_x();
        let y = _block_idx_y() * _block_dim_y() + _thread_idx_y();
        if x == 0 || y == 0 || x + 1 >= width || y + 1 >= height || (x + y) % 2 != colour {
            return;
        }
        let cell = |x: u32, y: u32| grid.add((y * width + x) as usize);
        let around = *cell(x - 1, y) + *cell(x + 1, y) + *cell(x, y - 1) + *cell(x, y + 1);
        *cell(x, y) = 0.25 * around;
    }
}
