//! Ways to share out an array with no barrier. All are correct.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stepped_range(out: *mut f32, n: usize) {
    for i in (global()..n).step_by(threads()) {
        *out.add(i) *= 2.0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stepped_signed_range(out: *mut f32, n: i32) {
    for i in (global() as i32..n).step_by(threads() as usize) {
        *out.offset(i as isize) += 1.0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn row_per_block(out: *mut f32, rows: usize, cols: usize) {
    let mut row = bx();
    while row < rows {
        let mut col = tx();
        while col < cols {
            *out.add(row * cols + col) = 0.0;
            col += block_width();
        }
        row += grid_width();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn strided_in_two_dimensions(out: *mut u8, width: usize, height: usize) {
    for y in (by() * block_height() + ty()..height).step_by(grid_height() * block_height()) {
        for x in (global()..width).step_by(threads()) {
            *out.add(y * width + x) = 255;
        }
    }
}

// cuq: requires pitch >= width
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pitched(out: *mut u32, width: usize, height: usize, pitch: usize) {
    let (x, y) = (global(), by() * block_height() + ty());
    if x < width && y < height {
        *out.add(y * pitch + x) = 1;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn four_apart(out: *mut f32, n: usize) {
    let base = bx() * block_width() * 4 + tx();
    for k in 0..4 {
        let i = base + k * block_width();
        if i < n {
            *out.add(i) += 1.0;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn even_shares(out: *mut u32, n: usize) {
    let share = n.div_ceil(threads());
    for i in global() * share..((global() + 1) * share).min(n) {
        *out.add(i) = 0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn inclusive_shares(out: *mut u32, share: usize) {
    let first = global() * (share + 1);
    for i in first..=first + share {
        *out.add(i) = 0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn backwards(out: *mut u32, share: usize) {
    for k in (0..share).rev() {
        *out.add(global() * share + k) += 1;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn reverse_in_place(data: *mut u32, n: usize) {
    let i = global();
    if i < n / 2 {
        core::ptr::swap(data.add(i), data.add(n - 1 - i));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transpose_in_place(matrix: *mut f32, n: usize) {
    let (col, row) = (global(), by() * block_height() + ty());
    if row < n && col < row {
        let lower = *matrix.add(row * n + col);
        *matrix.add(row * n + col) = *matrix.add(col * n + row);
        *matrix.add(col * n + row) = lower;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transpose_flat(src: *const f32, dst: *mut f32, rows: usize, cols: usize) {
    let i = global();
    if i < rows * cols {
        *dst.add(i % cols * rows + i / cols) = *src.add(i);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn channels_last(src: *const f32, dst: *mut f32, total: u32, channels: u32, plane: u32) {
    let i = global() as u32;
    if i < total {
        let (pixel, channel, image) = (i % plane, i / plane % channels, i / plane / channels);
        *dst.add(((image * plane + pixel) * channels + channel) as usize) = *src.add(i as usize);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn batched(out: *mut f32, rows: usize, cols: usize) {
    let (col, row) = (global(), by() * block_height() + ty());
    if row < rows && col < cols {
        *out.add(bz() * rows * cols + row * cols + col) = 1.0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn column_sums(matrix: *mut f32, rows: usize, cols: usize) {
    let col = global();
    if col >= cols {
        return;
    }
    for row in 1..rows {
        *matrix.add(row * cols + col) += *matrix.add((row - 1) * cols + col);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn sparse_rows(starts: *const u32, columns: *const u32, x: *const f32, y: *mut f32, rows: usize) {
    let row = global();
    if row < rows {
        *y.add(row) = 0.0;
        for at in *starts.add(row)..*starts.add(row + 1) {
            *y.add(row) += *x.add(*columns.add(at as usize) as usize);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rotate(src: *const u32, dst: *mut u32, n: usize, by: usize) {
    let i = global();
    if i < n {
        *dst.add((i + by) % n) = *src.add(i);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn upsample(src: *const u8, dst: *mut u8, width: usize, height: usize) {
    let (x, y) = (global(), by() * block_height() + ty());
    if x < width && y < height {
        for (dy, dx) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            *dst.add((2 * y + dy) * (2 * width) + 2 * x + dx) = *src.add(y * width + x);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn filtered_into_own_row(src: *const i32, dst: *mut i32, n: usize) {
    let mut kept = 0;
    for k in 0..n {
        if *src.add(global() * n + k) > 0 {
            *dst.add(global() * n + kept) = 1;
            kept += 1;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn walking_pointer(out: *mut u32, count: usize) {
    let mut at = out.add(global());
    for _ in 0..count {
        *at = 7;
        at = at.add(threads());
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn vectors_and_tail(data: *mut f32, n: usize) {
    let i = global();
    if i < n / 4 {
        *data.cast::<[f32; 4]>().add(i) = [0.0; 4];
    }
    if i < n % 4 {
        *data.add(n / 4 * 4 + i) = 0.0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn own_slice(data: *mut u32, share: usize) {
    let mine = core::slice::from_raw_parts_mut(data.add(global() * share), share);
    for (k, value) in mine.iter_mut().enumerate() {
        *value = k as u32;
    }
}

// cuq: block = 64, grid = 4
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn clipped_runs(data: *mut f32, n: usize) {
    let mut run = global();
    while run * 4 < n {
        for k in 0..(n - run * 4).min(4) {
            *data.add(run * 4 + k) += 1.0;
        }
        run += threads();
    }
}

// cuq: requires step >= 1 && pitch >= step * cols || pitch >= 1 && step >= rows * pitch
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn either_layout(data: *mut f32, rows: u32, cols: u32, pitch: u32, step: u32) {
    let (i, rows, cols) = (global(), rows as usize, cols as usize);
    if i < rows * cols {
        let (row, col) = if pitch == 1 { (i % rows, i / rows) } else { (i / cols, i % cols) };
        *data.add(row * pitch as usize + col * step as usize) *= 2.0;
    }
}
