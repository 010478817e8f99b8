//! One thread feeds four warps through a ring of bulk loads, with a full and an empty mbarrier for each stage.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const S: usize = 4;
const TILE: usize = 256;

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
unsafe fn arrive(bar: *mut u64) {
    unsafe { asm!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(reg32) window(bar)) }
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
unsafe fn proxy_fence() {
    unsafe { asm!("fence.proxy.async.shared::cta;") }
}

// cuq: block = 160
// cuq: target = sm_90
// cuq: requires n % 256 == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn sum_tiles(src: *const u32, dst: *mut u32, n: u32) {
    unsafe {
        let (ring, full, empty): (*mut u32, *mut u64, *mut u64);
        asm!(".shared .align 128 .b8 ring[4096];", "cvta.shared.u64 {}, ring;", out(reg64) ring);
        asm!(".shared .align 8 .b8 full[32];", "cvta.shared.u64 {}, full;", out(reg64) full);
        asm!(".shared .align 8 .b8 empty[32];", "cvta.shared.u64 {}, empty;", out(reg64) empty);
        let (t, b) = (_thread_idx_x() as usize, _block_idx_x() as usize);
        let tiles = n as usize / TILE;
        if t == 0 {
            for s in 0..S {
                init(full.add(s), 1);
                init(empty.add(s), 4);
            }
        }
        _syncthreads();
        if t == 128 {
            for i in 0..tiles {
                let s = i % S;
                wait(empty.add(s), ((i / S) as u32 & 1) ^ 1);
                arrive_expecting(full.add(s), 1024);
                bulk_load(ring.add(s * TILE), src.add((b * tiles + i) * TILE), 1024, full.add(s));
            }
        } else if t < 128 {
            let mut sum = 0u32;
            for i in 0..tiles {
                let s = i % S;
                wait(full.add(s), (i / S) as u32 & 1);
                sum = sum.wrapping_add(*ring.add(s * TILE + t)).wrapping_add(*ring.add(s * TILE + 255 - t));
                proxy_fence();
                asm!("bar.warp.sync 0xffffffff;");
                if t % 32 == 0 {
                    arrive(empty.add(s));
                }
            }
            *dst.add(b * 128 + t) = sum;
        }
    }
}
