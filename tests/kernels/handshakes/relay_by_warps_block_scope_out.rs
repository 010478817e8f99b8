//! A value passes from warp 0 to warp 2 of a block, and from there to the next block. Wrong:
//! the hop between blocks is released at cta scope too.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

unsafe fn wait_in_block(flag: *const u32) {
    let mut seen = 0u32;
    while seen == 0 {
        unsafe { asm!("ld.acquire.cta.u32 {}, [{}];", out(reg32) seen, in(reg64) flag) }
    }
}

unsafe fn wait_on_device(flag: *const u32) {
    let mut seen = 0u32;
    while seen == 0 {
        unsafe { asm!("ld.acquire.gpu.u32 {}, [{}];", out(reg32) seen, in(reg64) flag) }
    }
}

// cuq: block = 96
// cuq: requires inner[..] == 0 && outer[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn relay_by_warps(values: *mut u32, inner: *mut u32, outer: *mut u32) {
    unsafe {
        let block = _block_idx_x() as usize;
        match _thread_idx_x() {
            0 => {
                let mut carried = 0;
                if block > 0 {
                    wait_on_device(outer.add(block - 1));
                    carried = *values.add(block - 1);
                }
                *values.add(block) = carried + 1;
                asm!("st.release.cta.u32 [{}], 1;", in(reg64) inner.add(block));
            }
            64 => {
                wait_in_block(inner.add(block));
                asm!("st.release.cta.u32 [{}], 1;", in(reg64) outer.add(block)); //~ narrow-scope
            }
            _ => {}
        }
    }
}
