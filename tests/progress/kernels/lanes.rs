//! Warp operations.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unused)]

mod common;
use common::*;

fn sync(mask: u32) {
    unsafe { asm!("bar.warp.sync {};", in(reg32) mask) }
}

// cuq: block = 32, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ring_hangs() {
    unsafe {
        match thread() {
            0 => sync(0b011),
            1 => sync(0b110),
            2 => sync(0b101),
            _ => {}
        }
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn halves_proved() {
    unsafe {
        sync(0xffff << (thread() & 16));
        sync(!0);
        if thread() % 32 < 8 {
            sync(0xff);
        }
        _syncthreads();
    }
}
