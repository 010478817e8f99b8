//! Softmax of rows of 32 values, one block for each row. The second barrier lets the shared
//! row be used again.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const WIDTH: usize = 32;

fn exp(x: f32) -> f32 {
    let power;
    let exponent = x * core::f32::consts::LOG2_E;
    unsafe { asm!("ex2.approx.f32 {}, {};", out(reg32) power, in(reg32) exponent, options(pure, nomem)) };
    power
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn softmax(rows: *mut f32) {
    unsafe {
        let row: *mut f32;
        asm!(".shared .align 4 .b8 row[128];", "cvta.shared.u64 {}, row;", out(reg64) row);
        let t = _thread_idx_x() as usize;
        let mine = rows.add(_block_idx_x() as usize * WIDTH + t);

        *row.add(t) = *mine;
        _syncthreads();
        let largest = (0..WIDTH).map(|k| *row.add(k)).fold(f32::MIN, f32::max);
        _syncthreads();
        *row.add(t) = exp(*mine - largest);
        _syncthreads();
        *mine = *row.add(t) / (0..WIDTH).map(|k| *row.add(k)).sum::<f32>();
    }
}
