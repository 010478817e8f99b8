//! A 5 x 5 convolution over a batch, with a shared tile and its halo for each channel.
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

// cuq: block = (32, 8)
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn conv_halo(
    x: *const f32,
    w: *const f32,
    y: *mut f32,
    channels: usize,
    height: usize,
    width: usize,
    filters: usize,
) {
    unsafe {
        let tile: *mut f32 = shared!("tile", 1728);
        let (tx, ty) = (_thread_idx_x() as usize, _thread_idx_y() as usize);
        let (x0, y0) = (_block_idx_x() as usize * 32, _block_idx_y() as usize * 8);
        let (image, f) = (_block_idx_z() as usize / filters, _block_idx_z() as usize % filters);
        let mut sum = 0.0;
        for c in 0..channels {
            for e in (ty * 32 + tx..36 * 12).step_by(256) {
                let (r, q) = (y0 + e / 36, x0 + e % 36);
                *tile.add(e) = if r < height + 4 && q < width + 4 {
                    *x.add(((image * channels + c) * (height + 4) + r) * (width + 4) + q)
                } else {
                    0.0
                };
            }
            _syncthreads();
            for i in 0..5 {
                for j in 0..5 {
                    sum += *tile.add((ty + i) * 36 + tx + j) * *w.add(((f * channels + c) * 5 + i) * 5 + j);
                }
            }
            _syncthreads(); // before the next trip's writes
        }
        if x0 + tx < width && y0 + ty < height {
            *y.add(((image * filters + f) * height + y0 + ty) * width + x0 + tx) = sum;
        }
    }
}
