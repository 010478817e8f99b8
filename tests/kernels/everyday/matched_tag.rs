//! Copies out the records whose tag matches. Correct: each record has its own slot.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;

const TAG: u32 = 0x00c0_ffee;

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn matched_tag(records: *const [u32; 2], n: usize, out: *mut u32) {
    unsafe {
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        if i < n {
            let [header, payload] = *records.add(i);
            if header >> 8 == TAG {
                *out.add(i) = payload;
            }
        }
    }
}
