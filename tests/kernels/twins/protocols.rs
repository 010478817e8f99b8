//! Threads that rely on what others stored. With `RACY`, every kernel has a race.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

#[macro_use]
#[path = "../provable/common.rs"]
mod common;
use common::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

const RACY: bool = false;

// cuq: block = 8
// cuq: requires width > 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn column_from_a_neighbour(picks: *const u32, rows: *mut u32, width: u32) {
    let columns = shared!(columns: u32; 8);
    let pick = *picks.add(global());
    *columns.add(tx()) = if pick < width { pick } else { 0 } + (RACY && bx() == 0) as u32 * width;
    sync();
    if tx() == 0 {
        *rows.add(bx() * width as usize + *columns.add(bx() % 8) as usize) += 1;
    }
}

// cuq: block = 1
// cuq: requires *lock == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn lock_taken_twice(total: *mut u32, lock: &AtomicU32) {
    while lock.swap(1, Relaxed) != 0 {}
    fence(Acquire);
    *total += 1;
    lock.store(0, Release);
    while lock.compare_exchange(0, 1, if RACY { Relaxed } else { Acquire }, Relaxed).is_err() {}
    *total *= 2;
    lock.store(0, Release);
}

// cuq: block = 4
// cuq: requires *next == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn tiles_until_none_is_left(data: *mut u32, next: &AtomicU32, tiles: u32) {
    let drawn = shared!(drawn: u32; 1);
    loop {
        if tx() == 0 {
            *drawn = next.fetch_add(1, Relaxed);
        }
        sync();
        let tile = *drawn;
        if tile >= tiles {
            return;
        }
        *data.add(tile as usize * if RACY { 3 } else { 4 } + tx()) += 1;
        sync();
    }
}

// cuq: block = 1
// cuq: requires *ticket == 0
// cuq: requires ready[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn look_back_with_fences(sums: *mut u32, ready: *const AtomicU32, ticket: &AtomicU32) {
    let tile = ticket.fetch_add(1, Relaxed) as usize;
    let mut sum = 1;
    if tile > 0 {
        while (*ready.add(tile - 1)).load(Relaxed) == 0 {}
        if !RACY {
            fence(Acquire);
        }
        sum += *sums.add(tile - 1);
    }
    *sums.add(tile) = sum;
    fence(Release);
    (*ready.add(tile)).store(1, Relaxed);
}

// cuq: block = 4
// cuq: requires owners[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn claim_a_bucket(keys: *const u32, owners: *const AtomicU32, names: *mut u32) {
    let key = *keys.add(global());
    for probe in 0..2 {
        let at = (key as usize + probe * probe) % 64;
        let found = (*owners.add(at)).compare_exchange(0, tx() as u32 + !RACY as u32, Relaxed, Relaxed);
        if found.is_ok() {
            *names.add(at) = global() as u32;
            break;
        }
    }
}

// cuq: block = 1, grid = 2
// cuq: requires *head == 0
// cuq: requires *tail == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ring_with_a_mask(ring: *mut u32, out: *mut u32, head: &AtomicU32, tail: &AtomicU32, n: u32) {
    const DEPTH: u32 = 2;
    for at in 0..n {
        let slot = ring.add((at & (DEPTH - 1)) as usize);
        if bx() == 0 {
            while at.wrapping_sub(tail.load(Acquire)) >= DEPTH + RACY as u32 {}
            *slot = at;
            head.store(at + 1, Release);
        } else {
            while head.load(Acquire) <= at {}
            *out.add(at as usize) = *slot;
            tail.store(at + 1, Release);
        }
    }
}

// cuq: block = 4
// cuq: cooperative
// cuq: requires *arrived == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn relaxation_steps(cells: *mut u32, arrived: &AtomicU32, steps: u32) {
    let meet = |round: u32| {
        sync();
        if tx() == 0 {
            fence(Release);
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Acquire) < round * grid_width() as u32 {}
        }
        sync();
    };
    for step in 0..steps {
        let next = *cells.add(global() + 4);
        meet(2 * step + 1);
        *cells.add(global()) = next + 1;
        if !RACY {
            meet(2 * step + 2);
        }
    }
}

// cuq: block = 2, grid = 2
// cuq: requires flags[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn block_then_device_then_block(data: *mut u32, flags: *mut u32) {
    macro_rules! hop {
        (give $at:literal $scope:literal) => {
            core::arch::asm!(concat!("st.release.", $scope, ".u32 [{}], 1;"), in(reg64) flags.add($at))
        };
        (take $at:literal $scope:literal) => {
            loop {
                let seen: u32;
                core::arch::asm!(concat!("ld.acquire.", $scope, ".u32 {}, [{}];"), out(reg32) seen, in(reg64) flags.add($at));
                if seen != 0 {
                    break;
                }
            }
        };
    }
    match global() {
        0 => {
            *data = 1;
            hop!(give 0 "cta");
        }
        1 => {
            hop!(take 0 "cta");
            if RACY { hop!(give 1 "cta") } else { hop!(give 1 "gpu") }
        }
        2 => {
            hop!(take 1 "gpu");
            hop!(give 2 "cta");
        }
        _ => {
            hop!(take 2 "cta");
            *data += 1;
        }
    }
}
