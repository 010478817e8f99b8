//! Adds up a block's rows, mirrored, through two stages that cp.async fills.
//! Wrong: the last round commits no group, so its wait leaves the last row in flight.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const WIDTH: usize = 64;

#[inline(always)]
fn window<T>(p: *const T) -> u32 {
    let address: u64;
    unsafe { asm!("cvta.to.shared.u64 {}, {};", out(reg64) address, in(reg64) p, options(pure, nomem, nostack)) };
    address as u32
}

#[inline(always)]
unsafe fn copy_word(to: *mut u32, from: *const u32) {
    unsafe { asm!("cp.async.ca.shared.global [{}], [{}], 4;", in(reg32) window(to), in(reg64) from) }
}

#[inline(always)]
unsafe fn commit() {
    unsafe { asm!("cp.async.commit_group;") }
}

#[inline(always)]
unsafe fn wait_group<const PENDING: usize>() {
    unsafe { asm!("cp.async.wait_group {};", const PENDING) }
}

// cuq: block = 64
// cuq: target = sm_80
// cuq: requires rows >= 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn add_rows(src: *const u32, dst: *mut u32, rows: usize) {
    unsafe {
        let stages: *mut u32;
        asm!(".shared .align 4 .b8 stages[512];", "cvta.shared.u64 {}, stages;", out(reg64) stages);
        let (t, block) = (_thread_idx_x() as usize, _block_idx_x() as usize);

        copy_word(stages.add(t), src.add(block * rows * WIDTH + t)); //~ data-race
        commit();
        let mut sum = 0u32;
        for row in 0..rows {
            if row + 1 < rows {
                copy_word(stages.add((row + 1) % 2 * WIDTH + t), src.add((block * rows + row + 1) * WIDTH + t)); //~ data-race
                commit();
            }
            wait_group::<1>(); //~ data-race
            _syncthreads();
            sum = sum.wrapping_add(*stages.add(row % 2 * WIDTH + WIDTH - 1 - t)); //~ data-race
            _syncthreads();
        }
        *dst.add(block * WIDTH + t) = sum;
    }
}
