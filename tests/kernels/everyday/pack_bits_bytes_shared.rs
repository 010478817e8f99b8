//! Packs one comparison per element into a bit set. Wrong: each thread sets four bits, so two
//! threads update every byte.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

const BITS: usize = 4;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pack_bits(values: *const f32, n: usize, bits: *mut u8) {
    unsafe {
        let first = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize * BITS;
        for k in first..n.min(first + BITS) {
            if *values.add(k) < 0.0 {
                *bits.add(k / 8) |= 1 << (k % 8); //~ data-race
            }
        }
    }
}
