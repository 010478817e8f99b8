//! Multiplies tiles of 16 x 16 halves by one matrix of 16 x 8. Each warp stages its own tiles, so only the
//! matrix needs a block barrier.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Chunk([u32; 4]);

#[inline(always)]
unsafe fn sync_warp() {
    unsafe { asm!("bar.warp.sync 0xffffffff;") }
}

#[inline(always)]
unsafe fn load_rows(row: *const Chunk) -> [u32; 4] {
    let mut r = [0; 4];
    unsafe {
        asm!(
            "ldmatrix.sync.aligned.m8n8.x4.b16 {{{}, {}, {}, {}}}, [{}];",
            out(reg32) r[0], out(reg32) r[1], out(reg32) r[2], out(reg32) r[3], in(reg64) row,
        );
    }
    r
}

#[inline(always)]
unsafe fn load_columns(row: *const Chunk) -> [u32; 2] {
    let mut r = [0; 2];
    unsafe {
        asm!(
            "ldmatrix.sync.aligned.m8n8.x2.trans.b16 {{{}, {}}}, [{}];",
            out(reg32) r[0], out(reg32) r[1], in(reg64) row,
        );
    }
    r
}

#[inline(always)]
unsafe fn product(a: [u32; 4], b: [u32; 2]) -> [f32; 4] {
    let mut d = [0.0; 4];
    unsafe {
        asm!(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
            "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
            inout(reg32) d[0], inout(reg32) d[1], inout(reg32) d[2], inout(reg32) d[3],
            in(reg32) a[0], in(reg32) a[1], in(reg32) a[2], in(reg32) a[3], in(reg32) b[0], in(reg32) b[1],
        );
    }
    d
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn project(src: *const Chunk, weights: *const Chunk, dst: *mut f32, tiles: usize) {
    unsafe {
        let (scratch, matrix): (*mut Chunk, *mut Chunk);
        asm!(".shared .align 16 .b8 scratch[1024];", "cvta.shared.u64 {}, scratch;", out(reg64) scratch);
        asm!(".shared .align 16 .b8 matrix[256];", "cvta.shared.u64 {}, matrix;", out(reg64) matrix);
        let t = _thread_idx_x() as usize;
        let (warp, lane) = (t / 32, t % 32);
        if t < 16 {
            *matrix.add(t) = *weights.add(t);
        }
        _syncthreads();
        let b = load_columns(matrix.add(lane % 16));

        let own = scratch.add(warp * 32);
        for turn in 0..tiles {
            let tile = (_block_idx_x() as usize * tiles + turn) * 2 + warp;
            *own.add(lane) = *src.add(tile * 32 + lane);
            sync_warp();
            let d = product(load_rows(own.add(lane % 16 * 2 + lane / 16)), b);
            sync_warp();
            let out = dst.add(tile * 128 + lane * 2);
            (*out, *out.add(1), *out.add(64), *out.add(65)) = (d[0], d[1], d[2], d[3]);
        }
    }
}
