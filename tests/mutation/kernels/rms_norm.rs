//! Divides each row by its sum of squares. Blocks stride over the rows.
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

fn shuffle_down(value: f32, by: u32) -> f32 {
    let moved: f32;
    unsafe { asm!("shfl.sync.down.b32 {}, {}, {}, 31, 0xffffffff;", out(reg32) moved, in(reg32) value, in(reg32) by) };
    moved
}

fn warp_sum(value: f32) -> f32 {
    (0..5).fold(value, |sum, level| sum + shuffle_down(sum, 16 >> level))
}

// cuq: block = 1024
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rms_norm(x: *const f32, y: *mut f32, rows: usize, cols: usize) {
    unsafe {
        let part: *mut f32 = shared!("part", 132);
        let t = _thread_idx_x() as usize;
        let mut row = _block_idx_x() as usize;
        while row < rows {
            let mut sum = 0.0;
            for c in (t..cols).step_by(1024) {
                let v = *x.add(row * cols + c);
                sum += v * v;
            }
            sum = warp_sum(sum);
            if t % 32 == 0 {
                *part.add(t / 32) = sum;
            }
            _syncthreads();
            let total: f32 = (0..32).map(|w| *part.add(w)).sum();
            for c in (t..cols).step_by(1024) {
                *y.add(row * cols + c) = *x.add(row * cols + c) / total;
            }
            _syncthreads(); // before the next trip's writes
            row += _grid_dim_x() as usize;
        }
    }
}
