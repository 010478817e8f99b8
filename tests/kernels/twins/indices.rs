//! Indices that are distinct for a reason beyond mixed radix. With `RACY`, every kernel has a race.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
#[path = "../provable/common.rs"]
mod common;
use common::*;

const RACY: bool = false;

// cuq: requires size.is_power_of_two()
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn butterfly_of_any_size(data: *mut f32, size: usize) {
    let low = 2 * global() - (global() & (size - 1));
    let high = low + if RACY { size / 2 + 2 } else { size };
    (*data.add(low), *data.add(high)) = (*data.add(high), *data.add(low));
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn gray_code_order(out: *mut u32) {
    let place = tx() ^ (tx() >> if RACY { 0 } else { 1 });
    *out.add(bx() * 128 + place) = tx() as u32;
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn reversed_bits(out: *mut u32) {
    let place = (tx() as u32).reverse_bits() >> if RACY { 27 } else { 26 };
    *out.add(bx() * 64 + place as usize) = tx() as u32;
}

// cuq: block = 256
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swizzled_rows(input: *const f32, out: *mut f32) {
    let tile = shared!(tile: f32; 256);
    let swizzle = |row: usize, col: usize| row * 16 + if RACY { col | (row & 7) } else { col ^ (row & 7) };
    *tile.add(swizzle(tx() / 16, tx() % 16)) = *input.add(global());
    sync();
    *out.add(global()) = *tile.add(swizzle(tx() % 16, tx() / 16));
}

// cuq: requires heads > 0 && seq > 0 && dim > 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swap_heads_and_tokens(out: *mut f32, heads: usize, seq: usize, dim: usize) {
    let i = global();
    let (d, head, token, batch) = (i % dim, i / dim % heads, i / dim / heads % seq, i / dim / heads / seq);
    *out.add(((batch * heads + head) * seq + token) * dim + if RACY { d / 2 } else { d }) = i as f32;
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn packed_triangle(out: *mut f32) {
    let row = global();
    for col in 0..row + if RACY { 2 } else { 1 } {
        *out.add(row * (row + 1) / 2 + col) += 1.0;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn kept_in_own_row(input: *const f32, out: *mut f32, width: usize) {
    let mut kept = 0;
    for col in 0..width {
        let x = *input.add(global() * width + col);
        if x > 0.0 {
            *out.add(global() * width + kept) = x;
            kept += if RACY { 2 } else { 1 };
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn skipped_and_stepped(out: *mut f32, n: usize) {
    for i in (0..n).skip(global()).step_by(if RACY { block_width() } else { threads() }) {
        *out.add(i) += 1.0;
    }
}

macro_rules! repeat {
    ($index:ident in [$($value:literal)*] $body:block) => {{$({ let $index: usize = $value; $body })*}};
}

// cuq: block = 16
// cuq: requires pitch >= 160
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn tile_of_a_hundred(out: *mut f32, pitch: usize) {
    repeat!(row in [0 1 2 3 4 5 6 7 8 9] {
        repeat!(col in [0 1 2 3 4 5 6 7 8 9] {
            *out.add((bx() * 10 + row) * pitch + tx() * if RACY { 9 } else { 10 } + col) = tx() as f32;
        })
    });
}
