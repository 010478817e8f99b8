//! Threads take slots of a shared list from a shared counter.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::{asm, nvptx::*};
use core::sync::atomic::{AtomicU32, Ordering::*};

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn shared_slots(values: *const u32, out: *mut u32) {
    unsafe {
        let t = _thread_idx_x() as usize;
        let i = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize;
        let list: *mut u32;
        asm!(".shared .align 4 .b8 list[260];", "cvta.shared.u64 {}, list;", out(reg64) list);
        *list.add(t) = 0;
        if t == 0 {
            *list.add(64) = 0;
        }
        _syncthreads();
        if *values.add(i) > 0 {
            let slot = AtomicU32::from_ptr(list.add(64)).fetch_add(1, Relaxed) as usize;
            if slot < 64 {
                *list.add(slot) = t as u32;
            }
        }
        _syncthreads();
        *out.add(i) = *list.add(t);
    }
}
