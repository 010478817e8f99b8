//! Unaligned barriers, and elections.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unsafe_op_in_unsafe_fn)]

use core::arch::{asm, nvptx::*};

unsafe fn thread() -> usize {
    _thread_idx_x() as usize
}

unsafe fn is_elected() -> bool {
    let elected: u32;
    asm!("{{ .reg .pred p; elect.sync _|p, -1; selp.u32 {}, 1, 0, p; }}", out(reg32) elected);
    elected != 0
}

// expect: proved
// cuq: block = 96, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn three_roles(a: *mut u32) {
    let t = thread();
    if t < 32 {
        *a.add(t) = 1;
        asm!("barrier.sync 0;");
        asm!("barrier.sync 0;");
    } else if t < 64 {
        asm!("barrier.sync 0;");
        *a.add(t) = *a.add(t - 32);
        asm!("barrier.sync 0;");
    } else {
        asm!("barrier.sync 0;");
        asm!("barrier.sync 0;");
        *a.add(t) = *a.add(t - 32);
    }
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn read_too_early(a: *mut u32) {
    let t = thread();
    if t < 32 {
        *a.add(t) = 1;
        asm!("barrier.sync 0;");
    } else {
        *a.add(t) = *a.add(t - 32);
        asm!("barrier.sync 0;");
    }
}

// expect: bounded
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pipeline(a: *mut u32, n: u32) {
    let t = thread();
    if t < 32 {
        for round in 0..n {
            *a.add(t) = round;
            asm!("barrier.sync 0;");
            asm!("barrier.sync 0;");
        }
    } else {
        for _ in 0..n {
            asm!("barrier.sync 0;");
            *a.add(t) = *a.add(t - 32);
            asm!("barrier.sync 0;");
        }
    }
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pipeline_without_a_second_barrier(a: *mut u32, n: u32) {
    let t = thread();
    if t < 32 {
        for round in 0..n {
            *a.add(t) = round;
            asm!("barrier.sync 0;");
        }
    } else {
        for _ in 0..n {
            asm!("barrier.sync 0;");
            *a.add(t) = *a.add(t - 32);
        }
    }
}

// expect: proved
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn uniform_loop(a: *mut u32, n: u32) {
    let t = thread();
    for _ in 0..n {
        let value = *a.add(63 - t);
        asm!("barrier.sync 0;");
        *a.add(t) = value;
        asm!("barrier.sync 0;");
    }
}

// expect: violation barrier-divergence
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn aligned_at_two_places(a: *mut u32) {
    let t = thread();
    if t < 32 {
        *a.add(t) = 1;
        asm!("barrier.sync.aligned 0;");
    } else {
        asm!("barrier.sync.aligned 0;");
        *a.add(t) = 2;
    }
}

// expect: bounded
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn counting_at_two_places(a: *mut u32) {
    let t = thread();
    let count: u32;
    if t < 32 {
        *a.add(t) = 1;
        asm!("{{ .reg .pred p; setp.eq.u32 p, 0, 0; barrier.red.popc.u32 {}, 0, p; }}", out(reg32) count);
    } else {
        asm!("{{ .reg .pred p; setp.eq.u32 p, 0, 1; barrier.red.popc.u32 {}, 0, p; }}", out(reg32) count);
        *a.add(t) = *a.add(t - 32);
    }
    // The threads have a cell each only if the count is right.
    *a.add(64 + t * usize::from(count == 32)) = 0;
}

// expect: bounded
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn the_same_leader_twice(a: *mut u32) {
    let t = thread();
    if is_elected() {
        *a.add(t / 32) = 1;
    }
    if is_elected() {
        *a.add(t / 32) = 2;
    }
}

// expect: violation data-race
// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn leader_taken_for_lane_0(a: *mut u32) {
    let t = thread();
    if is_elected() {
        *a.add(t / 32) = 1;
    }
    if t % 32 == 0 {
        *a.add(t / 32) = 2;
    }
}
