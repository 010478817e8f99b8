//! Sorts 1,024 keys in each block. Short distances stay within a warp.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

use core::arch::asm;
use core::arch::nvptx::*;

macro_rules! shared {
    ($name:literal, $bytes:literal) => {{
        let p;
        asm!(concat!(".shared .align 16 .b8 ", $name, "[", $bytes, "];"), concat!("cvta.shared.u64 {}, ", $name, ";"), out(reg64) p);
        p
    }};
}

// cuq: block = 512
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn bitonic_block(data: *mut u32) {
    unsafe {
        let s: *mut u32 = shared!("s", 4096);
        let (t, base) = (_thread_idx_x() as usize, _block_idx_x() as usize * 1024);
        *s.add(t) = *data.add(base + t);
        *s.add(t + 512) = *data.add(base + t + 512);
        let mut size = 2;
        while size <= 1024 {
            let mut stride = size / 2;
            while stride > 0 {
                if stride >= 32 || size == 2 {
                    _syncthreads();
                } else {
                    asm!("bar.warp.sync 0xffffffff;");
                }
                let pos = 2 * t - (t & (stride - 1));
                let (x, y) = (*s.add(pos), *s.add(pos + stride));
                if (x > y) == (t & (size / 2) == 0) {
                    *s.add(pos) = y;
                    *s.add(pos + stride) = x;
                }
                stride /= 2;
            }
            size *= 2;
        }
        _syncthreads(); // before the copy out
        *data.add(base + t) = *s.add(t);
        *data.add(base + t + 512) = *s.add(t + 512);
    }
}
