//! Volatile writes that rustc emits in words, beside a volatile read of one byte: a race of mixed sizes.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]
use core::arch::nvptx::*;

#[repr(C, align(4))]
pub struct Pixel([u8; 4]);

#[repr(C)]
pub struct Large(u64, u64, u64, u64, u64, u64, u64, u64, u64);

// expect: unknown not-checked
// cuq: block = 2, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn joined_bytes(a: *mut Pixel, out: *mut u8, n: u32) {
    unsafe {
        if _thread_idx_x() == 0 {
            a.write_volatile(Pixel(n.to_le_bytes()));
        } else {
            *out = a.cast::<u8>().read_volatile();
        }
    }
}

// expect: unknown not-checked
// cuq: block = 2, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn split_into_fields(a: *mut Large, out: *mut u8, n: u64) {
    unsafe {
        if _thread_idx_x() == 0 {
            a.write_volatile(Large(n, n, n, n, n, n, n, n, n));
        } else {
            *out = a.cast::<u8>().read_volatile();
        }
    }
}
