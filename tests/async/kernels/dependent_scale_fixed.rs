//! Scales rows by mirrored weights, which it stages while the kernel that writes the rows is still running.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const WIDTH: usize = 64;

#[inline(always)]
unsafe fn await_previous() {
    unsafe { asm!("griddepcontrol.wait;") }
}

// cuq: block = 64
// cuq: target = sm_90
// cuq: ready weights
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn scale_rows(weights: *const u32, src: *const u32, dst: *mut u32) {
    unsafe {
        let staged: *mut u32;
        asm!(".shared .align 4 .b8 staged[256];", "cvta.shared.u64 {}, staged;", out(reg64) staged);
        let t = _thread_idx_x() as usize;
        let at = _block_idx_x() as usize * WIDTH + t;

        *staged.add(t) = *weights.add(t);
        if t == 0 {
            await_previous();
        }
        _syncthreads();
        *dst.add(at) = (*src.add(at)).wrapping_mul(*staged.add(WIDTH - 1 - t));
    }
}
