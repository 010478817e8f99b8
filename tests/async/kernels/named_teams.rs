//! Two teams of two warps each mirror their own row, and the first team then adds the two rows.
//! Wrong: both teams use one barrier, so a warp may be let through by a warp of the other team.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const TEAM: usize = 64;
const BOTH: u32 = 3;

#[inline(always)]
unsafe fn bar_sync(id: u32, threads: u32) {
    unsafe { asm!("bar.sync {}, {};", in(reg32) id, in(reg32) threads) }
}

#[inline(always)]
unsafe fn bar_arrive(id: u32, threads: u32) {
    unsafe { asm!("bar.arrive {}, {};", in(reg32) id, in(reg32) threads) }
}

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn mirror_and_add(src: *const u32, dst: *mut u32) {
    unsafe {
        let (rows, handed): (*mut u32, *mut u32);
        asm!(".shared .align 4 .b8 rows[512];", "cvta.shared.u64 {}, rows;", out(reg64) rows);
        asm!(".shared .align 4 .b8 handed[256];", "cvta.shared.u64 {}, handed;", out(reg64) handed);
        let (t, block) = (_thread_idx_x() as usize, _block_idx_x() as usize);
        let (team, member) = (t / TEAM, t % TEAM);

        *rows.add(t) = *src.add(block * 2 * TEAM + t); //~ data-race
        bar_sync(1, TEAM as u32); //~ data-race
        let mirrored = *rows.add(team * TEAM + TEAM - 1 - member); //~ data-race
        if team == 1 {
            *handed.add(member) = mirrored;
            bar_arrive(BOTH, 2 * TEAM as u32);
        } else {
            bar_sync(BOTH, 2 * TEAM as u32);
            *dst.add(block * TEAM + member) = mirrored.wrapping_add(*handed.add(member));
        }
    }
}
