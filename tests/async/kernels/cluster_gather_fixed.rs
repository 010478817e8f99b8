//! The first block of each cluster of four adds up the rows that all four hold in shared memory.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const WIDTH: usize = 32;
const BLOCKS: u32 = 4;

#[inline(always)]
fn cluster_rank() -> u32 {
    let rank: u32;
    unsafe { asm!("mov.u32 {}, %cluster_ctarank;", out(reg32) rank, options(pure, nomem, nostack)) };
    rank
}

#[inline(always)]
unsafe fn cluster_sync() {
    unsafe { asm!("barrier.cluster.arrive;", "barrier.cluster.wait;") }
}

#[inline(always)]
unsafe fn in_block<T>(p: *mut T, rank: u32) -> *mut T {
    let mapped: *mut T;
    unsafe { asm!("mapa.u64 {}, {}, {};", out(reg64) mapped, in(reg64) p, in(reg32) rank) };
    mapped
}

// cuq: block = 32
// cuq: cluster = 4
// cuq: target = sm_90
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn gather_rows(src: *const u32, dst: *mut u32) {
    unsafe {
        let row: *mut u32;
        asm!(".shared .align 4 .b8 row[128];", "cvta.shared.u64 {}, row;", out(reg64) row);
        let (t, block) = (_thread_idx_x() as usize, _block_idx_x() as usize);

        *row.add(t) = *src.add(block * WIDTH + t);
        cluster_sync();
        if cluster_rank() == 0 {
            let mut sum = 0u32;
            for rank in 0..BLOCKS {
                sum = sum.wrapping_add(*in_block(row, rank).add(t));
            }
            *dst.add(block / BLOCKS as usize * WIDTH + t) = sum;
        }
        cluster_sync();
    }
}
