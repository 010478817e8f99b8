//! Each block of a pair writes a row into the shared memory of the other, and arrives at its mbarrier.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

#[inline(always)]
fn window<T>(p: *const T) -> u32 {
    let address: u64;
    unsafe { asm!("cvta.to.shared.u64 {}, {};", out(reg64) address, in(reg64) p, options(pure, nomem, nostack)) };
    address as u32
}

#[inline(always)]
unsafe fn init(bar: *mut u64, arrivals: u32) {
    unsafe { asm!("mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) window(bar), in(reg32) arrivals) }
}

#[inline(always)]
fn cluster_rank() -> u32 {
    let rank: u32;
    unsafe { asm!("mov.u32 {}, %cluster_ctarank;", out(reg32) rank, options(pure, nomem, nostack)) };
    rank
}

#[inline(always)]
unsafe fn in_block<T>(p: *mut T, rank: u32) -> *mut T {
    let mapped: *mut T;
    unsafe { asm!("mapa.u64 {}, {}, {};", out(reg64) mapped, in(reg64) p, in(reg32) rank) };
    mapped
}

#[inline(always)]
unsafe fn remote_arrive(bar: *mut u64, rank: u32) {
    unsafe { asm!("{{ .reg .u32 a; mapa.shared::cluster.u32 a, {}, {}; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a]; }}", in(reg32) window(bar), in(reg32) rank) }
}

#[inline(always)]
unsafe fn wait_cluster(bar: *mut u64, parity: u32) {
    loop {
        let done: u32;
        unsafe {
            asm!(
                "{{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
                in(reg32) window(bar), in(reg32) parity, out(reg32) done,
            );
        }
        if done != 0 {
            break;
        }
    }
}

// cuq: block = 32
// cuq: cluster = 2
// cuq: target = sm_90
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn swap_rows(src: *const u32, dst: *mut u32) {
    unsafe {
        let (inbox, got): (*mut u32, *mut u64);
        asm!(".shared .align 4 .b8 inbox[128];", "cvta.shared.u64 {}, inbox;", out(reg64) inbox);
        asm!(".shared .align 8 .b8 got[8];", "cvta.shared.u64 {}, got;", out(reg64) got);
        let (t, b) = (_thread_idx_x() as usize, _block_idx_x() as usize);
        let peer = cluster_rank() ^ 1;
        if t == 0 {
            init(got, 32);
            asm!("fence.mbarrier_init.release.cluster;");
        }
        asm!("barrier.cluster.arrive.relaxed;", "barrier.cluster.wait;");
        *in_block(inbox, peer).add(t) = *src.add(b * 32 + t);
        remote_arrive(got, peer);
        wait_cluster(got, 0);
        *dst.add(b * 32 + t) = *inbox.add(31 - t);
    }
}
