//! The product of two square matrices, one cell for each thread.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn matmul(left: *const f32, right: *const f32, product: *mut f32, size: u32) {
    unsafe {
        let column = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as u32;
        let row = (_block_idx_y() * _block_dim_y() + _thread_idx_y()) as u32;
        let cell = |row: u32, column: u32| (row * size + column) as usize;
        if row < size && column < size {
            let terms = (0..size).map(|k| *left.add(cell(row, k)) * *right.add(cell(k, column)));
            *product.add(cell(row, column)) = terms.sum();
        }
    }
}
