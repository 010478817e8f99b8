//! Warps that meet on their own. All are correct.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

#[inline(always)]
fn warp_xor(mut value: u32) -> u32 {
    for distance in [16, 8, 4, 2, 1] {
        value ^= shuffle_xor(value, distance);
    }
    value
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn row_per_warp(input: *const u32, out: *mut u32, rows: usize, cols: usize) {
    let mut row = global() / 32;
    while row < rows {
        let own = (tx() % 32..cols).step_by(32).fold(0, |sum, col| sum ^ *input.add(row * cols + col));
        let total = warp_xor(own);
        if tx() % 32 == 0 {
            *out.add(row) = total;
        }
        row += threads() / 32;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_levels_any_block(input: *const u32, out: *mut u32) {
    let (totals, lane, warp) = (shared!(totals: u32; 32), tx() & 31, tx() >> 5);
    let total = warp_xor(*input.add(global()));
    if lane == 0 {
        *totals.add(warp) = total;
    }
    sync();
    if warp == 0 {
        let total = warp_xor(if lane < block_width() / 32 { *totals.add(lane) } else { 0 });
        if lane == 0 {
            *totals = total;
        }
    }
    sync();
    *out.add(global()) = *totals;
}

// cuq: block = (32, 4)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn tile_per_warp(input: *const u32, out: *mut u32, n: usize) {
    let (tile, lane) = (shared!(tiles: u32; 128).add(ty() * 32), tx());
    for start in ((bx() * 4 + ty()) * 32..n).step_by(grid_width() * 128) {
        *tile.add(lane) = *input.add(start + lane);
        sync_lanes(!0);
        *out.add(start + lane) = *tile.add(31 - lane);
        sync_lanes(!0);
    }
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scan_per_warp(data: *mut u32) {
    let (sums, t) = (shared!(sums: u32; 128), tx());
    *sums.add(t) = *data.add(global());
    for offset in [1, 2, 4, 8, 16] {
        sync_lanes(!0);
        let before = if t % 32 >= offset { *sums.add(t - offset) } else { 0 };
        sync_lanes(!0);
        *sums.add(t) ^= before;
    }
    sync();
    *data.add(global()) = (0..t / 32).fold(*sums.add(t), |sum, warp| sum ^ *sums.add(warp * 32 + 31));
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn shrinking_masks(data: *mut u32) {
    let (sums, t) = (data.add(bx() * 32), tx());
    let mut half = 16;
    while half > 0 && t < half {
        *sums.add(t) ^= *sums.add(t + half);
        sync_lanes((1 << half) - 1);
        half /= 2;
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn half_warps(data: *mut u32) {
    let (cells, t) = (shared!(cells: u32; 64), tx());
    *cells.add(t) = *data.add(global());
    sync_lanes(if t % 32 < 16 { 0x0000_ffff } else { 0xffff_0000 });
    *data.add(global()) = *cells.add(t ^ 15);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warp_tail_any_block(input: *const u32, out: *mut u32) {
    let (sums, t) = (shared!(sums: u32; 1024), tx());
    *sums.add(t) = *input.add(global());
    sync();
    let mut half = block_width() / 2;
    while half > 32 {
        if t < half {
            *sums.add(t) ^= *sums.add(t + half);
        }
        sync();
        half /= 2;
    }
    if t >= 32 {
        return;
    }
    while half > 0 {
        if t < half {
            *sums.add(t) ^= *sums.add(t + half);
        }
        sync_lanes(!0);
        half /= 2;
    }
    if t == 0 {
        *out.add(bx()) = *sums;
    }
}
