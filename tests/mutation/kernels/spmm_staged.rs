//! A sparse matrix times a dense one. Each warp stages 32 entries of its row at a time.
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

// cuq: block = (32, 8)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn spmm_staged(
    ptr: *const u32,
    cols: *const u32,
    vals: *const f32,
    x: *const f32,
    y: *mut f32,
    rows: usize,
    width: usize,
) {
    unsafe {
        let (sc, sv): (*mut u32, *mut f32) = (shared!("sc", 1024), shared!("sv", 1024));
        let (lane, w) = (_thread_idx_x() as usize, _thread_idx_y() as usize);
        let (row, col) = (_block_idx_x() as usize * 8 + w, _block_idx_y() as usize * 32 + lane);
        if row >= rows {
            return;
        }
        let (mut at, end) = (*ptr.add(row) as usize, *ptr.add(row + 1) as usize);
        let mut sum = 0.0;
        while at < end {
            if at + lane < end {
                *sc.add(w * 32 + lane) = *cols.add(at + lane);
                *sv.add(w * 32 + lane) = *vals.add(at + lane);
            }
            asm!("bar.warp.sync 0xffffffff;");
            for j in 0..32.min(end - at) {
                if col < width {
                    sum += *sv.add(w * 32 + j) * *x.add(*sc.add(w * 32 + j) as usize * width + col);
                }
            }
            asm!("bar.warp.sync 0xffffffff;"); // before the next trip's writes
            at += 32;
        }
        if col < width {
            *y.add(row * width + col) = sum;
        }
    }
}
