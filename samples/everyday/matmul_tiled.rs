//! The product of two square matrices whose size is a multiple of 8, through shared tiles.
//! Delete either barrier to see a race.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const EDGE: usize = 8;

// cuq: block = (8, 8)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn matmul(left: *const f32, right: *const f32, product: *mut f32, size: usize) {
    unsafe {
        let tiles: *mut [[[f32; EDGE]; EDGE]; 2];
        asm!(".shared .align 4 .b8 tiles[512];", "cvta.shared.u64 {}, tiles;", out(reg64) tiles);
        let (x, y) = (_thread_idx_x() as usize, _thread_idx_y() as usize);
        let column = _block_idx_x() as usize * EDGE + x;
        let row = _block_idx_y() as usize * EDGE + y;

        let mut sum = 0.0;
        for start in (0..size).step_by(EDGE) {
            (*tiles)[0][y][x] = *left.add(row * size + start + x);
            (*tiles)[1][y][x] = *right.add((start + y) * size + column);
            _syncthreads();
            for k in 0..EDGE {
                sum += (*tiles)[0][y][k] * (*tiles)[1][k][x];
            }
            _syncthreads();
        }
        if column < size {
            *product.add(row * size + column) = sum;
        }
    }
}
