//! Streams tiles through a block: bulk loads fill two stages, and a bulk store sends each tile back doubled.
//! Wrong: the next tile is written into the outgoing buffer while the store may still be reading it.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const TILE: usize = 64;
const BYTES: u32 = 256;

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
unsafe fn arrive_expecting(bar: *mut u64, bytes: u32) {
    unsafe { asm!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", in(reg32) window(bar), in(reg32) bytes) }
}

#[inline(always)]
unsafe fn wait(bar: *mut u64, parity: u32) {
    loop {
        let done: u32;
        unsafe {
            asm!(
                "{{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
                in(reg32) window(bar), in(reg32) parity, out(reg32) done,
            );
        }
        if done != 0 {
            break;
        }
    }
}

#[inline(always)]
unsafe fn bulk_load(to: *mut u32, from: *const u32, bytes: u32, bar: *mut u64) {
    unsafe {
        asm!(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{}], [{}], {}, [{}];",
            in(reg32) window(to), in(reg64) from, in(reg32) bytes, in(reg32) window(bar),
        );
    }
}

#[inline(always)]
unsafe fn bulk_store(to: *mut u32, from: *const u32, bytes: u32) {
    unsafe {
        asm!(
            "cp.async.bulk.global.shared::cta.bulk_group [{}], [{}], {};",
            "cp.async.bulk.commit_group;",
            in(reg64) to, in(reg32) window(from), in(reg32) bytes,
        );
    }
}

#[inline(always)]
unsafe fn proxy_fence() {
    unsafe { asm!("fence.proxy.async.shared::cta;") }
}

// cuq: block = 64
// cuq: target = sm_90
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn double_tiles(src: *const u32, dst: *mut u32, tiles: usize) {
    unsafe {
        let (incoming, outgoing, landed): (*mut u32, *mut u32, *mut u64);
        asm!(".shared .align 128 .b8 incoming[512];", "cvta.shared.u64 {}, incoming;", out(reg64) incoming);
        asm!(".shared .align 128 .b8 outgoing[256];", "cvta.shared.u64 {}, outgoing;", out(reg64) outgoing);
        asm!(".shared .align 8 .b8 landed[16];", "cvta.shared.u64 {}, landed;", out(reg64) landed);
        let t = _thread_idx_x() as usize;
        let first = _block_idx_x() as usize * tiles;
        let fetch = |tile: usize| {
            if t == 0 && tile < tiles {
                arrive_expecting(landed.add(tile % 2), BYTES);
                bulk_load(incoming.add(tile % 2 * TILE), src.add((first + tile) * TILE), BYTES, landed.add(tile % 2));
            }
        };

        if t == 0 {
            init(landed, 1);
            init(landed.add(1), 1);
            proxy_fence();
        }
        _syncthreads();
        fetch(0);
        for tile in 0..tiles {
            fetch(tile + 1);
            wait(landed.add(tile % 2), (tile / 2 % 2) as u32);
            *outgoing.add(t) = (*incoming.add(tile % 2 * TILE + t)).wrapping_mul(2); //~ data-race
            proxy_fence();
            _syncthreads();
            if t == 0 {
                bulk_store(dst.add((first + tile) * TILE), outgoing, BYTES); //~ data-race
            }
            _syncthreads();
        }
        if t == 0 {
            asm!("cp.async.bulk.wait_group 0;");
        }
    }
}
