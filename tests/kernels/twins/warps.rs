//! Lanes that rely on a vote, a shuffle or a warp barrier. With `RACY`, every kernel has a race.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
#[path = "../provable/common.rs"]
mod common;
use common::*;
use core::sync::atomic::{AtomicU32, Ordering::*};

const RACY: bool = false;

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn packed_within_warp(input: *const u32, out: *mut u32) {
    let x = *input.add(global());
    let votes = ballot(x % 2 == if RACY { 0 } else { 1 });
    if x % 2 == 1 {
        let rank = (votes & ((1 << (tx() % 32)) - 1)).count_ones();
        *out.add(global() / 32 * 32 + rank as usize) = x;
    }
}

// cuq: block = 64
// cuq: requires *count == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn appended_in_a_loop(input: *const u32, out: *mut u32, count: &AtomicU32, trips: usize) {
    let lane = tx() as u32 % 32;
    for trip in 0..trips {
        let x = *input.add(trip * threads() + global());
        let votes = ballot(x != 7);
        let mut first = 0;
        if lane == 31 {
            first = count.fetch_add(if RACY { 1 } else { votes.count_ones() }, Relaxed);
        }
        first = shuffle(first, 31);
        if x != 7 {
            *out.add((first + (votes & !(u32::MAX << lane)).count_ones()) as usize) = x;
        }
    }
}

// cuq: block = 64
// cuq: requires *count == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn reserved_by_first_voter(input: *const u32, out: *mut u32, count: &AtomicU32) {
    let (lane, x) = (tx() as u32 % 32, *input.add(global()));
    let votes = ballot(x != 7);
    if votes != 0 {
        let leader = votes.trailing_zeros();
        let own = if lane == leader { count.fetch_add(votes.count_ones(), Relaxed) } else { 0 };
        let first = shuffle(own, if RACY { 31 - leader } else { leader });
        if x != 7 {
            *out.add((first + (votes & ((1 << lane) - 1)).count_ones()) as usize) = x;
        }
    }
}

// cuq: block = 64
// cuq: requires *next == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn row_for_each_warp(out: *mut u32, next: &AtomicU32) {
    let row = shuffle(if tx() % 32 == 0 { next.fetch_add(1, Relaxed) } else { 0 }, RACY as u32);
    *out.add(row as usize * 32 + tx() % 32) = global() as u32;
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn first_of_equal_keys(keys: *const u32, counts: *mut u32) {
    let key = *keys.add(global()) % 16;
    let peers = match_any(if RACY { tx() as u32 } else { key });
    if tx() as u32 == peers.trailing_zeros() {
        *counts.add(bx() * 16 + key as usize) += peers.count_ones();
    }
}

// cuq: block = 32, grid = 2
// cuq: requires *ready == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn from_warp_to_warp(data: *mut u32, out: *mut u32, ready: &AtomicU32) {
    if bx() == 0 {
        *data.add(tx()) = 1;
        sync_lanes(u32::MAX);
        if tx() == 0 {
            ready.store(1, Release);
        }
    } else {
        if tx() == 0 {
            while ready.load(Acquire) == 0 {}
        }
        if !RACY {
            sync_lanes(u32::MAX);
        }
        *out.add(tx()) = *data.add(31 - tx());
    }
}
