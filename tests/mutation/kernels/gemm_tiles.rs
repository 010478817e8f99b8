//! C = alpha * A * B + beta * C, with 64 x 64 block tiles and 4 x 4 outputs for each thread.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

macro_rules! shared {
    ($name:literal, $bytes:literal) => {{
        let p;
        asm!(concat!(".shared .align 16 .b8 ", $name, "[", $bytes, "];"), concat!("cvta.shared.u64 {}, ", $name, ";"), out(reg64) p);
        p
    }};
}

// cuq: block = (16, 16)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn gemm_tiles(
    a: *const f32,
    b: *const f32,
    c: *mut f32,
    m: u32,
    n: u32,
    k: u32,
    alpha: f32,
    beta: f32,
) {
    unsafe {
        let (sa, sb): (*mut f32, *mut f32) = (shared!("sa", 4096), shared!("sb", 4096));
        let (tx, ty) = (_thread_idx_x(), _thread_idx_y());
        let (row0, col0) = (_block_idx_y() * 64, _block_idx_x() * 64);
        let mut acc = [[0.0f32; 4]; 4];
        let mut k0 = 0;
        while k0 < k {
            for i in 0..4 {
                let (r, cc) = (row0 + ty + 16 * i, col0 + tx + 16 * i);
                *sa.add(((ty + 16 * i) * 16 + tx) as usize) = if r < m && k0 + tx < k {
                    *a.add((r * k + k0 + tx) as usize)
                } else {
                    0.0
                };
                *sb.add((ty * 64 + tx + 16 * i) as usize) = if cc < n && k0 + ty < k {
                    *b.add(((k0 + ty) * n + cc) as usize)
                } else {
                    0.0
                };
            }
            _syncthreads();
            for kk in 0..16 {
                for i in 0..4 {
                    for j in 0..4 {
                        acc[i][j] += *sa.add(((ty * 4 + i as u32) * 16 + kk) as usize)
                            * *sb.add((kk * 64 + tx * 4 + j as u32) as usize);
                    }
                }
            }
            _syncthreads(); // before the next trip's writes
            k0 += 16;
        }
        for i in 0..4 {
            for j in 0..4 {
                let (row, col) = (row0 + ty * 4 + i as u32, col0 + tx * 4 + j as u32);
                if row < m && col < n {
                    let at = c.add((row * n + col) as usize);
                    *at = alpha * acc[i][j] + beta * *at;
                }
            }
        }
    }
}
