//! A 64 x 8 tile of A * B' for each block, 32 halves deep in each step. The tiles are swizzled, and one
//! step's multiplication runs on while the next is staged.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Chunk([u32; 4]);

/// Rows of 64 bytes with the swizzle of that width, and 512 bytes from eight rows to the next.
#[inline(always)]
fn descriptor(tile: *const Chunk) -> u64 {
    let address: u64;
    unsafe { asm!("cvta.to.shared.u64 {}, {};", out(reg64) address, in(reg64) tile, options(pure, nomem)) };
    (address >> 4) & 0x3fff | 1 << 16 | (512 >> 4) << 32 | 2 << 62
}

#[inline(always)]
fn swizzled(row: usize, chunk: usize) -> usize {
    row * 4 + (chunk ^ (row / 2 % 4))
}

#[inline(always)]
unsafe fn multiply(sum: &mut [f32; 4], a: u64, b: u64) {
    unsafe {
        asm!(
            "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{{}, {}, {}, {}}}, {}, {}, 1, 1, 1, 0, 0;",
            inout(reg32) sum[0], inout(reg32) sum[1], inout(reg32) sum[2], inout(reg32) sum[3],
            in(reg64) a, in(reg64) b,
        );
    }
}

#[inline(always)]
unsafe fn wait<const PENDING: usize>() {
    unsafe { asm!("wgmma.wait_group.sync.aligned {};", const PENDING) }
}

// cuq: block = 128
// cuq: target = sm_90a
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn gemm_overlapped(a: *const Chunk, b: *const Chunk, c: *mut f32, steps: usize) {
    unsafe {
        let (tiles_a, tiles_b): (*mut Chunk, *mut Chunk);
        asm!(".shared .align 512 .b8 tiles_a[8192];", "cvta.shared.u64 {}, tiles_a;", out(reg64) tiles_a);
        asm!(".shared .align 512 .b8 tiles_b[1024];", "cvta.shared.u64 {}, tiles_b;", out(reg64) tiles_b);
        let t = _thread_idx_x() as usize;
        let (top, row, chunk) = (_block_idx_x() as usize * 64, t / 4, t % 4);

        let mut sum = [0.0; 4];
        for step in 0..steps {
            let (tile_a, tile_b) = (tiles_a.add(step % 2 * 256), tiles_b.add(step % 2 * 32));
            for row in [row, row + 32] {
                *tile_a.add(swizzled(row, chunk)) = *a.add(((top + row) * steps + step) * 4 + chunk);
            }
            if row < 8 {
                *tile_b.add(swizzled(row, chunk)) = *b.add((row * steps + step) * 4 + chunk);
            }
            asm!("fence.proxy.async.shared::cta;");
            _syncthreads();
            asm!("wgmma.fence.sync.aligned;");
            multiply(&mut sum, descriptor(tile_a), descriptor(tile_b));
            multiply(&mut sum, descriptor(tile_a) + 2, descriptor(tile_b) + 2);
            asm!("wgmma.commit_group.sync.aligned;");
            wait::<1>();
            _syncthreads();
        }
        wait::<0>();

        let out = c.add((top + t / 32 * 16) * 8 + t % 32 * 2);
        (*out, *out.add(1), *out.add(64), *out.add(65)) = (sum[0], sum[1], sum[2], sum[3]);
    }
}
