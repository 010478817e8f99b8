//! Rotates a row by one place in each step, through two buffers and one mbarrier that all threads arrive at.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

const WIDTH: usize = 64;

#[inline(always)]
fn window<T>(p: *const T) -> u32 {
    let address: u64;
    unsafe { asm!("cvta.to.shared.u64 {}, {};", out(reg64) address, in(reg64) p, options(pure, nomem, nostack)) };
    address as u32
}

#[inline(always)]
unsafe fn init(bar: *mut u64, arrivals: u32) {
    unsafe { asm!("mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) window(bar), in(reg32) arrivals) }
}

#[inline(always)]
unsafe fn arrive(bar: *mut u64) {
    unsafe { asm!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(reg32) window(bar)) }
}

#[inline(always)]
unsafe fn wait(bar: *mut u64, parity: u32) {
    loop {
        let done: u32;
        unsafe {
            asm!(
                "{{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {}; selp.u32 {}, 1, 0, p; }}",
                in(reg32) window(bar), in(reg32) parity, out(reg32) done,
            );
        }
        if done != 0 {
            break;
        }
    }
}

// cuq: block = 64
// cuq: target = sm_90
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rotate(src: *const u32, dst: *mut u32, steps: usize) {
    unsafe {
        let (rows, written): (*mut u32, *mut u64);
        asm!(".shared .align 4 .b8 rows[512];", "cvta.shared.u64 {}, rows;", out(reg64) rows);
        asm!(".shared .align 8 .b8 written[8];", "cvta.shared.u64 {}, written;", out(reg64) written);
        let t = _thread_idx_x() as usize;
        let at = _block_idx_x() as usize * WIDTH + t;

        if t == 0 {
            init(written, WIDTH as u32);
        }
        _syncthreads();
        let mut value = *src.add(at);
        for step in 0..steps {
            let row = rows.add(step % 2 * WIDTH);
            *row.add(t) = value;
            arrive(written);
            wait(written, (step % 2) as u32);
            value = *row.add((t + 1) % WIDTH);
        }
        *dst.add(at) = value;
    }
}
