//! Sorting networks and butterflies. All are correct.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

#[inline(always)]
unsafe fn order(a: *mut u32, b: *mut u32, ascending: bool) {
    let (x, y) = (*a, *b);
    if (x > y) == ascending {
        (*a, *b) = (y, x);
    }
}

// cuq: block = 256
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bitonic(data: *mut u32) {
    let (keys, t) = (shared!(keys: u32; 256), tx());
    *keys.add(t) = *data.add(global());
    sync();
    let mut size = 2;
    while size <= 256 {
        let mut distance = size / 2;
        while distance > 0 {
            let partner = t ^ distance;
            if partner > t {
                order(keys.add(t), keys.add(partner), t & size == 0);
            }
            sync();
            distance /= 2;
        }
        size *= 2;
    }
    *data.add(global()) = *keys.add(t);
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bitonic_any_block(data: *mut u32) {
    let (keys, t) = (shared!(keys: u32; 1024), tx());
    *keys.add(t) = *data.add(global());
    sync();
    let mut size = 2;
    while size <= block_width() {
        let mut distance = size >> 1;
        while distance > 0 {
            if t ^ distance > t {
                order(keys.add(t), keys.add(t ^ distance), t & size == 0);
            }
            sync();
            distance >>= 1;
        }
        size <<= 1;
    }
    *data.add(global()) = *keys.add(t);
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bitonic_two_each(data: *mut u32) {
    let (keys, t) = (data.add(bx() * 128), tx());
    for stage in 1..=7 {
        for step in (0..stage).rev() {
            let low = 2 * t - (t & ((1 << step) - 1));
            order(keys.add(low), keys.add(low + (1 << step)), low >> stage & 1 == 0);
            sync();
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bitonic_step(data: *mut u32, distance: usize, size: usize) {
    let (i, partner) = (global(), global() ^ distance);
    if partner > i {
        order(data.add(i), data.add(partner), i & size == 0);
    }
}

// cuq: grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn odd_even(data: *mut u32, n: usize) {
    for round in 0..n {
        let left = 2 * tx() + (round & 1);
        if left + 1 < n {
            order(data.add(left), data.add(left + 1), true);
        }
        sync();
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn odd_even_by_parity(data: *mut u32) {
    let (keys, t) = (data.add(bx() * 64), tx());
    for round in 0..64 {
        if t % 2 == round % 2 && t < 63 {
            order(keys.add(t), keys.add(t + 1), true);
        }
        sync();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn butterflies_any_block(data: *mut f32) {
    let (row, t) = (data.add(bx() * 2 * block_width()), tx());
    let mut half = 1;
    while half <= block_width() {
        let low = t / half * 2 * half + t % half;
        if low + half < 2 * block_width() {
            let (a, b) = (*row.add(low), *row.add(low + half));
            (*row.add(low), *row.add(low + half)) = (a + b, a - b);
        }
        sync();
        half *= 2;
    }
}

// cuq: grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn butterflies_by_level(data: *mut f32, levels: u32) {
    let t = tx();
    for level in 0..levels.min(10) {
        let half = 1 << level;
        let low = (t >> level << (level + 1)) + (t & (half - 1));
        let (a, b) = (*data.add(low), *data.add(low + half));
        (*data.add(low), *data.add(low + half)) = (a + b, a - b);
        sync();
    }
}

// cuq: block = 256
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bit_reversal(data: *mut f32) {
    let (row, t) = (data.add(bx() * 256), tx());
    let value = *row.add(t);
    sync();
    *row.add((t as u8).reverse_bits() as usize) = value;
}
