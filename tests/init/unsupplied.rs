//! Each kernel uses a value that nobody supplied.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
mod common;
use common::*;

use core::arch::asm;
use core::arch::nvptx::*;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halo_left_out(input: *const u32, out: *mut u32) {
    shared!(tile: u32; 264);
    let (t, i) = (thread(), index());
    *tile.add(t + 1) = *input.add(i + 1);
    if t == 0 {
        *tile = *input.add(i);
    }
    _syncthreads();
    let right = *tile.add(t + 2); //~ uninitialised-read
    *out.add(i) = *tile.add(t) ^ right;
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn tail_of_a_reduction(input: *const f32, out: *mut f32, n: u32) {
    shared!(partial: f32; 256);
    let t = thread();
    if index() < n as usize {
        *partial.add(t) = *input.add(index());
    }
    _syncthreads();
    let mut stride = 32;
    while stride > 0 {
        if t < stride {
            *partial.add(t) += *partial.add(t + stride); //~ uninitialised-read
        }
        _syncthreads();
        stride /= 2;
    }
    if t == 0 {
        *out.add(_block_idx_x() as usize) = *partial;
    }
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn every_lane_reads_a_warps_sum(input: *const u32, out: *mut u32) {
    shared!(sums: u32; 128);
    let own = warp_sum(*input.add(index()));
    if thread() % 32 == 0 {
        *sums.add(thread() / 32) = own;
    }
    _syncthreads();
    if thread() < 32 {
        let total = warp_sum(*sums.add(thread())); //~ uninitialised-read
        if thread() == 0 {
            *out.add(_block_idx_x() as usize) = total;
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn counter_never_cleared(input: *const u32, out: *mut u32) {
    shared!(count: u32; 4);
    let slot = AtomicU32::from_ptr(count).fetch_add(1, Relaxed); //~ uninitialised-read
    *out.add(_block_idx_x() as usize * 32 + slot as usize) = *input.add(index());
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn flag_set_on_one_path(input: *const u32, out: *mut u32) {
    shared!(found: u32; 4);
    if thread() == 0 && *input.add(_block_idx_x() as usize) == 7 {
        *found = 1;
    }
    _syncthreads();
    if *found != 0 { //~ uninitialised-read
        *out.add(index()) = 1;
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn half_of_each_word(out: *mut u32) {
    shared!(words: u32; 128);
    *words.add(thread()).cast::<u16>() = 1;
    _syncthreads();
    *out.add(index()) = *words.add(31 - thread()); //~ uninitialised-read
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn stale_only_past_a_thousand(input: *const u32, out: *mut u32, n: u32) {
    shared!(tile: u32; 128);
    if n != 1234 || thread() != 9 {
        *tile.add(thread()) = *input.add(index());
    }
    _syncthreads();
    *out.add(index()) = *tile.add(31 - thread()); //~ uninitialised-read
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn sum_over_returned_lanes(input: *const u32, out: *const AtomicU32, n: u32) {
    if index() >= n as usize {
        return;
    }
    let sum = warp_sum(*input.add(index())); //~ inactive-lane
    if thread() % 32 == 0 {
        (*out).fetch_add(sum, Relaxed);
    }
}

// cuq: block = 48
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn block_ends_within_a_warp(input: *const u32, out: *mut u32) {
    *out.add(index()) = shuffle_xor(ALL, *input.add(index()), 16); //~ inactive-lane
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn source_outside_the_mask(input: *const u32, out: *mut u32) {
    if thread() >= 16 {
        *out.add(index()) = shuffle_from(0xffff_0000, *input.add(index()), 0); //~ inactive-lane
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn maybe_uninit_written_on_one_path(out: *mut u32) {
    let mut value = MaybeUninit::<u32>::uninit();
    if thread() != 1 {
        value.write(7);
    }
    *out.add(index()) = value.assume_init(); //~ uninitialised-read
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn maybe_uninit_array_one_short(input: *const u32, out: *mut u32) {
    let mut window = [const { MaybeUninit::<u32>::uninit() }; 4];
    for at in 0..3 {
        window[at].write(*input.add(at));
    }
    *out.add(index()) = window[thread() % 4].assume_init(); //~ uninitialised-read
}

#[allow(invalid_value)]
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn accumulators_never_cleared(input: *const u32, out: *mut u32) {
    let mut sums: [u32; 2] = MaybeUninit::uninit().assume_init(); //~ uninitialised-read
    sums[0] ^= *input.add(index());
    *out.add(index()) = sums[0];
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn next_stage_lacks_a_round(out: *mut u32, steps: usize) {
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
            fill(step & 1 ^ 1, 3);
        }
        sum ^= *tiles.add((step & 1) * 128 + thread() * 4 + 3); //~ uninitialised-read
        _syncthreads();
    }
    *out.add(index()) = sum;
}
