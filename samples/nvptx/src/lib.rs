//! Kernels for rustc's own nvptx64 target: two bugs, each followed by its correction.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::{asm, nvptx::*};
use core::sync::atomic::{AtomicU32, Ordering};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { trap() }
}

fn global_index() -> usize {
    unsafe { (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize }
}

/// Ordering bug: a relaxed store lets a reader see the flag before the value.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn broadcast_relaxed(value: *mut u32, ready: &AtomicU32, out: *mut u32) {
    let i = global_index();
    if i == 0 {
        unsafe { *value = 42 };
        ready.store(1, Ordering::Relaxed);
    } else {
        while ready.load(Ordering::Acquire) == 0 {}
        unsafe { *out.add(i) = *value };
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn broadcast(value: *mut u32, ready: &AtomicU32, out: *mut u32) {
    let i = global_index();
    if i == 0 {
        unsafe { *value = 42 };
        ready.store(1, Ordering::Release);
    } else {
        while ready.load(Ordering::Acquire) == 0 {}
        unsafe { *out.add(i) = *value };
    }
}

/// Scope bug: the addition is atomic only among the threads of one block.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn total_block_scoped(input: *const u32, sum: *mut u32) {
    unsafe {
        let item = *input.add(global_index());
        asm!("red.relaxed.cta.add.u32 [{}], {};", in(reg64) sum, in(reg32) item);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn total(input: *const u32, sum: *mut u32) {
    unsafe {
        let item = *input.add(global_index());
        asm!("red.relaxed.gpu.add.u32 [{}], {};", in(reg64) sum, in(reg32) item);
    }
}
