//! What the kernels in this folder share.

pub use core::arch::{asm, nvptx::*};
pub use core::sync::atomic::{AtomicU32, Ordering::*, fence};

pub fn thread() -> usize {
    unsafe { _thread_idx_x() as usize }
}

pub fn block() -> usize {
    unsafe { _block_idx_x() as usize }
}

pub fn index() -> usize {
    block() * unsafe { _block_dim_x() as usize } + thread()
}
