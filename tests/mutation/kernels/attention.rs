//! Causal attention with an online softmax: 32 queries for each block, 8 for each warp.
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

fn shuffle_xor(value: f32, mask: u32) -> f32 {
    let moved: f32;
    unsafe {
        asm!("shfl.sync.bfly.b32 {}, {}, {}, 31, 0xffffffff;", out(reg32) moved, in(reg32) value, in(reg32) mask)
    };
    moved
}

fn warp_sum(value: f32) -> f32 {
    (0..5).fold(value, |sum, level| sum + shuffle_xor(sum, 1 << level))
}

fn warp_max(value: f32) -> f32 {
    (0..5).fold(value, |top, level| top.max(shuffle_xor(top, 1 << level)))
}

fn exp2(x: f32) -> f32 {
    let y: f32;
    unsafe { asm!("ex2.approx.f32 {}, {};", out(reg32) y, in(reg32) x, options(pure, nomem)) };
    y
}

fn sync_warp() {
    unsafe { asm!("bar.warp.sync 0xffffffff;") };
}

const D: usize = 64;

// cuq: block = 128
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn attention(
    q: *const f32,
    k: *const f32,
    v: *const f32,
    o: *mut f32,
    seq: usize,
    heads: usize,
) {
    unsafe {
        let (qs, ks): (*mut f32, *mut f32) = (shared!("qs", 8192), shared!("ks", 8320));
        let (vs, ps): (*mut f32, *mut f32) = (shared!("vs", 8192), shared!("ps", 4096));
        let t = _thread_idx_x() as usize;
        let (warp, lane, head) = (t / 32, t % 32, _block_idx_y() as usize);
        if head >= heads {
            return;
        }
        let (base, q0) = (
            (_block_idx_z() as usize * heads + head) * seq * D,
            _block_idx_x() as usize * 32,
        );
        let fetch = |m: *const f32, r: usize, c: usize| if r < seq { *m.add(base + r * D + c) } else { 0.0 };
        for i in (t..32 * D).step_by(128) {
            *qs.add(i) = fetch(q, q0 + i / D, i % D);
        }
        let (mut top, mut total, mut acc) = ([f32::MIN; 8], [0.0f32; 8], [[0.0f32; 2]; 8]);
        for k0 in (0..seq.min(q0 + 32)).step_by(32) {
            for i in (t..32 * D).step_by(128) {
                *ks.add(i / D * (D + 1) + i % D) = fetch(k, k0 + i / D, i % D);
                *vs.add(i) = fetch(v, k0 + i / D, i % D);
            }
            _syncthreads();
            for i in 0..8 {
                let row = warp * 8 + i;
                let dot: f32 = (0..D).map(|d| *qs.add(row * D + d) * *ks.add(lane * (D + 1) + d)).sum();
                let score = if k0 + lane <= q0 + row { dot } else { f32::MIN };
                let new_top = top[i].max(warp_max(score));
                let (p, fade) = (exp2(score - new_top), exp2(top[i] - new_top));
                (top[i], total[i]) = (new_top, total[i] * fade + warp_sum(p));
                *ps.add(row * 32 + lane) = p;
                sync_warp();
                for j in 0..2 {
                    let mixed: f32 = (0..32)
                        .map(|c| *ps.add(row * 32 + c) * *vs.add(c * D + j * 32 + lane))
                        .sum();
                    acc[i][j] = acc[i][j] * fade + mixed;
                }
            }
            _syncthreads(); // before the next trip's writes
        }
        for i in 0..8 {
            let row = q0 + warp * 8 + i;
            for j in 0..2 {
                if row < seq {
                    *o.add(base + row * D + j * 32 + lane) = acc[i][j] / total[i];
                }
            }
        }
    }
}
