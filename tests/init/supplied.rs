//! Each kernel uses only values that somebody supplied, and is proved to.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

use core::arch::asm;
use core::arch::nvptx::*;
use core::mem::MaybeUninit;

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stencil_with_halo(input: *const u32, out: *mut u32) {
    shared!(tile: u32; 264);
    let (t, i) = (thread(), index());
    *tile.add(t + 1) = *input.add(i + 1);
    if t == 0 {
        *tile = *input.add(i);
    }
    if t == 63 {
        *tile.add(65) = *input.add(i + 2);
    }
    _syncthreads();
    *out.add(i) = *tile.add(t) ^ *tile.add(t + 1) ^ *tile.add(t + 2);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn table_for_any_block(table: *const u32, keys: *const u8, out: *mut u32) {
    shared!(copy: u32; 1024);
    let mut at = thread();
    while at < 256 {
        *copy.add(at) = *table.add(at);
        at += _block_dim_x() as usize;
    }
    _syncthreads();
    *out.add(index()) = *copy.add(usize::from(*keys.add(index())));
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn weights_up_to_an_argument(weights: *const u32, out: *mut u32, n: u32) {
    shared!(copy: u32; 4096);
    for at in (thread()..n as usize).step_by(64) {
        *copy.add(at) = *weights.add(at);
    }
    _syncthreads();
    let mut sum = 0;
    for at in 0..n as usize {
        sum ^= *copy.add(at);
    }
    *out.add(index()) = sum;
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn one_thread_fills(out: *mut u32, n: u32) {
    shared!(squares: u32; 4096);
    if thread() == 0 {
        for at in 0..n {
            *squares.add(at as usize) = at.wrapping_mul(at);
        }
    }
    _syncthreads();
    if thread() < n as usize {
        *out.add(index()) = *squares.add(thread());
    }
}

// cuq: requires block.x % 32 == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn sums_of_warps(input: *const u32, out: *mut u32) {
    shared!(sums: u32; 128);
    let (lane, warp) = (thread() % 32, thread() / 32);
    let own = warp_sum(*input.add(index()));
    if lane == 0 {
        *sums.add(warp) = own;
    }
    _syncthreads();
    if warp == 0 {
        let total = warp_sum(if lane < _block_dim_x() as usize / 32 { *sums.add(lane) } else { 0 });
        if lane == 0 {
            *out.add(_block_idx_x() as usize) = total;
        }
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn reversal_after_early_returns(input: *const u32, out: *mut u32, n: u32) {
    shared!(tile: u32; 256);
    let (t, i) = (thread(), index());
    if i >= n as usize {
        return;
    }
    *tile.add(t) = *input.add(i);
    _syncthreads();
    if t < 63 && i + 1 < n as usize {
        *out.add(i) = *tile.add(t + 1);
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn prefetch_into_two_buffers(input: *const u32, out: *mut u32, tiles: u32) {
    shared!(buffers: u32; 256);
    let t = thread();
    *buffers.add(t) = *input.add(t);
    _syncthreads();
    let mut sum = 0;
    for tile in 0..tiles as usize {
        if tile + 1 < tiles as usize {
            *buffers.add((tile + 1) % 2 * 32 + t) = *input.add((tile + 1) * 32 + t);
        }
        sum ^= *buffers.add(tile % 2 * 32 + (31 - t));
        _syncthreads();
    }
    *out.add(index()) = sum;
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ragged_last_tile(input: *const u32, out: *mut u32, n: u32) {
    shared!(tile: u32; 128);
    let (t, n) = (thread(), n as usize);
    let mut sum = 0;
    for start in (0..n).step_by(32) {
        if start + t < n {
            *tile.add(t) = *input.add(start + t);
        }
        _syncthreads();
        for at in 0..(n - start).min(32) {
            sum ^= *tile.add(at);
        }
        _syncthreads();
    }
    *out.add(index()) = sum;
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn tile_by_quotient_and_remainder(input: *const u32, out: *mut u32) {
    shared!(tile: u32; 1088);
    for at in (thread()..256).step_by(64) {
        *tile.add(at / 16 * 17 + at % 16) = *input.add(at);
    }
    _syncthreads();
    *out.add(index()) = *tile.add(thread() % 16 * 17 + thread() / 16);
}

// cuq: block = (8, 8)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halo_in_two_dimensions(input: *const u32, out: *mut u32) {
    shared!(tile: u32; 400);
    let (x, y) = (_thread_idx_x() as usize, _thread_idx_y() as usize);
    for row in (y..10).step_by(8) {
        for column in (x..10).step_by(8) {
            *tile.add(row * 10 + column) = *input.add(row * 10 + column);
        }
    }
    _syncthreads();
    *out.add(_block_idx_x() as usize * 64 + y * 8 + x) = *tile.add(y * 10 + x) ^ *tile.add((y + 2) * 10 + x + 2);
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wide_stores_and_narrow_reads(input: *const u64, out: *mut u8) {
    shared!(words: u64; 256);
    *words.add(31 - thread()) = *input.add(index());
    asm!("bar.warp.sync 0xffffffff;");
    *out.add(index()) = *words.cast::<u8>().add(thread() * 7);
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swizzled_tile(input: *const u32, out: *mut u32) {
    shared!(tile: u32; 256);
    let (row, column) = (thread() / 8, thread() % 8);
    *tile.add(row * 8 + (column ^ row)) = *input.add(index());
    _syncthreads();
    *out.add(index()) = *tile.add(column * 8 + (row ^ column));
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rows_of_a_loaded_length(lengths: *const u32, input: *const u32, out: *mut u32) {
    shared!(tile: u32; 256);
    let mut sum = 0;
    for round in 0..*lengths.add(_block_idx_x() as usize) as usize {
        *tile.add(thread()) = *input.add(round * 64 + thread());
        _syncthreads();
        sum ^= *tile.add(63 - thread());
        _syncthreads();
    }
    *out.add(index()) = sum;
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn counts_in_a_local_array(keys: *const u8, out: *mut u32, n: u32) {
    let mut counts = [0u32; 64];
    for at in 0..n as usize {
        counts[usize::from(*keys.add(at)) % 64] ^= 1;
    }
    *out.add(index()) = counts[thread() % 64];
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn a_warp_for_each_row(input: *const u32, out: *mut u32, rows: u32) {
    for row in (index() / 32..rows as usize).step_by(_grid_dim_x() as usize * 2) {
        let sum = warp_sum(*input.add(row * 32 + thread() % 32));
        if thread() % 32 == 0 {
            *out.add(row) = sum;
        }
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn guard_discards_absent_lanes(input: *const u32, out: *mut u32, n: u32) {
    let (i, n) = (index(), n as usize);
    if i >= n {
        return;
    }
    let mut sum = *input.add(i);
    for distance in [16, 8, 4, 2, 1] {
        let other = shuffle_down(ALL, sum, distance as u32);
        if i % 32 + distance < 32 && i + distance < n {
            sum ^= other;
        }
    }
    *out.add(i) = sum;
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn only_the_first_lane_counts(input: *const u32, out: *mut u32) {
    if thread() < 8 {
        let mut sum = *input.add(index());
        for distance in [4, 2, 1] {
            sum ^= shuffle_down(0xff, sum, distance);
        }
        if thread() == 0 {
            *out.add(_block_idx_x() as usize) = sum;
        }
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn select_discards_unwritten_cells(input: *const u32, out: *mut u32, n: u32) {
    shared!(tile: u32; 256);
    if thread() < n as usize {
        *tile.add(thread()) = *input.add(index());
    }
    _syncthreads();
    let other = 63 - thread();
    let read = *tile.add(other);
    *out.add(index()) = if other < n as usize { read } else { 0 };
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Padded {
    tag: u8,
    value: u32,
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn padding_is_read_and_ignored(out: *mut Padded) {
    shared!(items: Padded; 256);
    (*items.add(thread())).tag = 1;
    (*items.add(thread())).value = thread() as u32;
    _syncthreads();
    *out.add(index()) = *items.add(31 - thread());
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn maybe_uninit_filled_in_a_loop(input: *const u32, out: *mut u32, n: u32) {
    let mut window = [MaybeUninit::<u32>::uninit(); 8];
    let n = (n as usize).min(8);
    for at in 0..n {
        window[at].write(*input.add(at));
    }
    let mut sum = 0;
    for at in 0..n {
        sum ^= window[n - 1 - at].assume_init();
    }
    *out.add(index()) = sum;
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn maybe_uninit_written_on_both_paths(out: *mut u32, n: u32) {
    let mut value = MaybeUninit::<u32>::uninit();
    if n > 3 {
        value.write(n);
    } else {
        value.as_mut_ptr().write(7);
    }
    *out.add(index()) = [1, 2].map(|each| each + value.assume_init()).into_iter().sum();
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn next_stage_is_filled_transposed(out: *mut u32, steps: usize) {
    shared!(tiles: u32; 1024);
    let fill = |stage: usize, rounds: usize| {
        for round in 0..rounds {
            *tiles.add(stage * 128 + thread() % 4 * 32 + round * 8 + thread() / 4) = 1;
        }
    };
    fill(0, 4);
    _syncthreads();
    let mut sum = 0;
    for step in 0..steps {
        if step + 1 < steps {
            fill(step & 1 ^ 1, 4);
        }
        sum ^= *tiles.add((step & 1) * 128 + thread() * 4 + 3);
        _syncthreads();
    }
    *out.add(index()) = sum;
}
