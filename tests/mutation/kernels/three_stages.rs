//! Sums tiles through three shared stages, fetching two tiles ahead.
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

// cuq: block = 256
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn three_stages(a: *const f32, out: *mut f32, tiles: usize) {
    unsafe {
        let s: *mut f32 = shared!("s", 4096);
        let (t, b) = (_thread_idx_x() as usize, _block_idx_x() as usize);
        for p in 0..2 {
            if p < tiles {
                *s.add(p * 256 + t) = *a.add(p * 256 + t);
            }
        }
        let mut sum = 0.0;
        for tile in 0..tiles {
            _syncthreads();
            if tile + 2 < tiles {
                *s.add((tile + 2) % 3 * 256 + t) = *a.add((tile + 2) * 256 + t);
            }
            for j in 0..64 {
                sum += *s.add(tile % 3 * 256 + (t + j * 4) % 256);
            }
        }
        *out.add(b * 256 + t) = sum;
    }
}
