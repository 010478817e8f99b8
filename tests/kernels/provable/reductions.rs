//! Reductions and scans through shared memory. All are correct.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halving_any_block(input: *const f32, out: *mut f32) {
    let (sums, t) = (shared!(sums: f32; 1024), tx());
    *sums.add(t) = *input.add(global());
    let mut active = block_width();
    while active > 1 {
        sync();
        let half = active.div_ceil(2);
        if t + half < active {
            *sums.add(t) += *sums.add(t + half);
        }
        active = half;
    }
    if t == 0 {
        *out.add(bx()) = *sums;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn interleaved_any_block(input: *const f32, out: *mut f32) {
    let (sums, t) = (shared!(sums: f32; 1024), tx());
    *sums.add(t) = *input.add(global());
    sync();
    let mut stride = 1;
    while stride < block_width() {
        let index = 2 * stride * t;
        if index + stride < block_width() {
            *sums.add(index) += *sums.add(index + stride);
        }
        sync();
        stride <<= 1;
    }
    if t == 0 {
        *out.add(bx()) = *sums;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn from_next_power_of_two(data: *mut f32, n: usize) {
    let (row, t) = (data.add(bx() * n), tx());
    let mut stride = 1;
    while stride < n {
        stride *= 2;
    }
    while stride > 1 {
        stride /= 2;
        if t < stride && t + stride < n {
            *row.add(t) += *row.add(t + stride);
        }
        sync();
    }
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rows_in_turn(input: *const f32, out: *mut f32, rows: usize, cols: usize) {
    let (sums, t) = (shared!(sums: f32; 128), tx());
    for row in (bx()..rows).step_by(grid_width()) {
        *sums.add(t) = (t..cols).step_by(128).map(|col| *input.add(row * cols + col)).sum();
        sync();
        for level in (0..7).rev() {
            if t < 1 << level {
                *sums.add(t) += *sums.add(t + (1 << level));
            }
            sync();
        }
        if t == 0 {
            *out.add(row) = *sums;
        }
    }
}

// cuq: block = 256
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn retiring_threads(input: *const u32, out: *mut u32) {
    let (sums, t) = (shared!(sums: u32; 256), tx());
    *sums.add(t) = *input.add(global());
    let mut half = 128;
    while half > 0 {
        sync();
        if t >= half {
            return;
        }
        *sums.add(t) ^= *sums.add(t + half);
        half /= 2;
    }
    *out.add(bx()) = *sums;
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn blelloch(data: *mut u32) {
    let (tree, t, base) = (shared!(tree: u32; 256), tx(), data.add(bx() * 256));
    *tree.add(2 * t) = *base.add(2 * t);
    *tree.add(2 * t + 1) = *base.add(2 * t + 1);
    let (mut offset, mut active) = (1, 128);
    while active > 0 {
        sync();
        if t < active {
            *tree.add(offset * (2 * t + 2) - 1) ^= *tree.add(offset * (2 * t + 1) - 1);
        }
        offset *= 2;
        active >>= 1;
    }
    if t == 0 {
        *tree.add(255) = 0;
    }
    active = 1;
    while active < 256 {
        offset >>= 1;
        sync();
        if t < active {
            let (left, right) = (tree.add(offset * (2 * t + 1) - 1), tree.add(offset * (2 * t + 2) - 1));
            (*left, *right) = (*right, *left ^ *right);
        }
        active *= 2;
    }
    sync();
    *base.add(2 * t) = *tree.add(2 * t);
    *base.add(2 * t + 1) = *tree.add(2 * t + 1);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn brent_kung_any_block(data: *mut u32) {
    let (tree, t, n) = (shared!(tree: u32; 1024), tx(), block_width());
    *tree.add(t) = *data.add(global());
    let mut stride = 1;
    while stride < n {
        sync();
        let index = (t + 1) * 2 * stride - 1;
        if index < n {
            *tree.add(index) ^= *tree.add(index - stride);
        }
        stride *= 2;
    }
    while stride > 1 {
        stride /= 2;
        sync();
        let index = (t + 1) * 2 * stride - 1;
        if index + stride < n {
            *tree.add(index + stride) ^= *tree.add(index);
        }
    }
    sync();
    *data.add(global()) = *tree.add(t);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn kogge_stone_any_block(data: *mut u32) {
    let (sums, t) = (shared!(sums: u32; 1024), tx());
    *sums.add(t) = *data.add(global());
    let mut offset = 1;
    while offset < block_width() {
        sync();
        let before = if t >= offset { *sums.add(t - offset) } else { 0 };
        sync();
        *sums.add(t) ^= before;
        offset *= 2;
    }
    *data.add(global()) = *sums.add(t);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ping_pong_any_block(data: *mut u32) {
    let (halves, t, n) = (shared!(halves: u32; 2048), tx(), block_width());
    let mut side = 0;
    *halves.add(t) = *data.add(global());
    sync();
    let mut offset = 1;
    while offset < n {
        side = 1 - side;
        let (from, to) = (halves.add((1 - side) * n), halves.add(side * n));
        *to.add(t) = *from.add(t) ^ if t >= offset { *from.add(t - offset) } else { 0 };
        sync();
        offset *= 2;
    }
    *data.add(global()) = *halves.add(side * n + t);
}

// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scan_with_carry(data: *mut u32, n: usize) {
    let (sums, carry, t) = (shared!(sums: u32; 64), shared!(carry: u32; 1), tx());
    if t == 0 {
        *carry = 0;
    }
    for start in (0..n).step_by(64) {
        *sums.add(t) = if start + t < n { *data.add(start + t) } else { 0 };
        sync();
        for level in 0..6 {
            let before = t.checked_sub(1 << level).map_or(0, |other| *sums.add(other));
            sync();
            *sums.add(t) ^= before;
            sync();
        }
        let total = *sums.add(t) ^ *carry;
        if start + t < n {
            *data.add(start + t) = total;
        }
        sync();
        if t == 63 {
            *carry = total;
        }
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn segment_per_block(starts: *const u32, values: *const f32, out: *mut f32) {
    let (tile, t) = (shared!(tile: f32; 64), tx());
    let (mut at, end) = (*starts.add(bx()) as usize, *starts.add(bx() + 1) as usize);
    let mut sum = 0.0;
    while at < end {
        *tile.add(t) = if at + t < end { *values.add(at + t) } else { 0.0 };
        sync();
        sum += *tile.add(63 - t);
        sync();
        at += 64;
    }
    *out.add(global()) = sum;
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn until_all_agree(data: *mut u32) {
    let (cells, again, t) = (shared!(cells: u32; 64), shared!(again: u32; 1), tx());
    *cells.add(t) = *data.add(global());
    loop {
        sync();
        if t == 0 {
            *again = (1..64).any(|k| *cells.add(k) != *cells) as u32;
        }
        let least = (*cells.add(t)).min(*cells.add((t + 1) % 64));
        sync();
        if *again == 0 {
            break;
        }
        *cells.add(t) = least;
    }
    *data.add(global()) = *cells.add(t);
}
