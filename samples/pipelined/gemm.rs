//! C = A * B' in half precision, on tensor cores. Three stages of 32 x 32 tiles are filled by `cp.async`,
//! two steps ahead of the multiplication. A is m x k and B is n x k, and all three are multiples of 32.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const EDGE: usize = 32;
const STAGES: usize = 3;

/// Eight half-precision numbers.
#[repr(C, align(16))]
pub struct Chunk([u32; 4]);

type Tile = [[Chunk; EDGE / 8]; EDGE];

#[inline(always)]
unsafe fn copy(to: *mut Chunk, from: *const Chunk) {
    unsafe {
        asm!(
            "{{ .reg .u64 to; cvta.to.shared.u64 to, {}; cp.async.cg.shared.global [to], [{}], 16; }}",
            in(reg64) to, in(reg64) from,
        );
    }
}

#[inline(always)]
unsafe fn commit() {
    unsafe { asm!("cp.async.commit_group;") }
}

#[inline(always)]
unsafe fn wait<const PENDING: usize>() {
    unsafe { asm!("cp.async.wait_group {};", const PENDING) }
}

/// Four 8 x 8 matrices, of which each lane names one row.
#[inline(always)]
unsafe fn load_matrices(row: *const Chunk) -> [u32; 4] {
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
unsafe fn multiply(sum: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    unsafe {
        asm!(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
            "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
            inout(reg32) sum[0], inout(reg32) sum[1], inout(reg32) sum[2], inout(reg32) sum[3],
            in(reg32) a[0], in(reg32) a[1], in(reg32) a[2], in(reg32) a[3], in(reg32) b[0], in(reg32) b[1],
        );
    }
}

// cuq: block = 128
// cuq: requires n == grid.x * 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn gemm(a: *const Chunk, b: *const Chunk, c: *mut f32, n: usize, k: usize) {
    unsafe {
        let (tiles_a, tiles_b): (*mut Tile, *mut Tile);
        asm!(".shared .align 16 .b8 tiles_a[6144];", "cvta.shared.u64 {}, tiles_a;", out(reg64) tiles_a);
        asm!(".shared .align 16 .b8 tiles_b[6144];", "cvta.shared.u64 {}, tiles_b;", out(reg64) tiles_b);
        let t = _thread_idx_x() as usize;
        let (top, left) = (_block_idx_y() as usize * EDGE, _block_idx_x() as usize * EDGE);
        let steps = k / EDGE;

        // Past the end it commits an empty group, so that every wait counts alike.
        let fetch = |step: usize| {
            if step < steps {
                let (stage, row, chunk) = (step % STAGES, t / 4, t % 4);
                copy(&raw mut (*tiles_a.add(stage))[row][chunk], a.add(((top + row) * steps + step) * 4 + chunk));
                copy(&raw mut (*tiles_b.add(stage))[row][chunk], b.add(((left + row) * steps + step) * 4 + chunk));
            }
            commit();
        };
        fetch(0);
        fetch(1);

        // Each warp computes a quarter of the tile.
        let (lane, down, across) = (t % 32, t / 64 * 16, t / 32 % 2 * 16);
        let mut sums = [[0.0; 4]; 2];
        for step in 0..steps {
            wait::<{ STAGES - 2 }>();
            _syncthreads();
            fetch(step + STAGES - 1);
            let (tile_a, tile_b) = (tiles_a.add(step % STAGES), tiles_b.add(step % STAGES));
            for half in 0..2 {
                let x = load_matrices(&raw const (*tile_a)[down + lane % 16][half * 2 + lane / 16]);
                let y = load_matrices(&raw const (*tile_b)[across + lane % 16][half * 2 + lane / 16]);
                multiply(&mut sums[0], x, [y[0], y[2]]);
                multiply(&mut sums[1], x, [y[1], y[3]]);
            }
        }

        for i in 0..8 {
            let (row, column) = (down + lane / 4 + i / 2 % 2 * 8, across + i / 4 * 8 + lane % 4 * 2 + i % 2);
            *c.add((top + row) * n + left + column) = sums[i / 4][i % 4];
        }
    }
}
