//! A sparse matrix in CSR form times a vector, with one warp for each row.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

fn shuffle_down(value: f32, by: u32) -> f32 {
    let moved: f32;
    unsafe { asm!("shfl.sync.down.b32 {}, {}, {}, 31, 0xffffffff;", out(reg32) moved, in(reg32) value, in(reg32) by) };
    moved
}

fn warp_sum(value: f32) -> f32 {
    (0..5).fold(value, |sum, level| sum + shuffle_down(sum, 16 >> level))
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn spmv_warps(
    ptr: *const u32,
    cols: *const u32,
    vals: *const f32,
    x: *const f32,
    y: *mut f32,
    rows: u32,
) {
    unsafe {
        let lane = _thread_idx_x() % 32;
        let mut row = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) / 32;
        while row < rows {
            let (start, end) = (*ptr.add(row as usize), *ptr.add(row as usize + 1));
            let mut sum = 0.0;
            for at in (start + lane..end).step_by(32) {
                sum += *vals.add(at as usize) * *x.add(*cols.add(at as usize) as usize);
            }
            sum = warp_sum(sum);
            if lane == 0 {
                *y.add(row as usize) += sum;
            }
            row += _grid_dim_x() * _block_dim_x() / 32;
        }
    }
}
