//! Rust-CUDA kernels: two bugs, each followed by its correction.

use core::sync::atomic::Ordering;
use cuda_std::atomic::mid::{atomic_load_32_device, atomic_store_32_device};
use cuda_std::{kernel, thread};

/// Ordering bug: a relaxed store lets a reader see the flag before the value.
#[kernel]
pub unsafe fn broadcast_relaxed(value: *mut u32, ready: *mut u32, out: *mut u32) {
    let i = thread::index_1d() as usize;
    unsafe {
        if i == 0 {
            *value = 42;
            atomic_store_32_device(ready, Ordering::Relaxed, 1);
        } else {
            while atomic_load_32_device(ready, Ordering::Acquire) == 0 {}
            *out.add(i) = *value;
        }
    }
}

#[kernel]
pub unsafe fn broadcast(value: *mut u32, ready: *mut u32, out: *mut u32) {
    let i = thread::index_1d() as usize;
    unsafe {
        if i == 0 {
            *value = 42;
            atomic_store_32_device(ready, Ordering::Release, 1);
        } else {
            while atomic_load_32_device(ready, Ordering::Acquire) == 0 {}
            *out.add(i) = *value;
        }
    }
}

/// Scope bug: despite its name, `grid_fence` orders memory only within a block.
#[kernel]
pub unsafe fn announce_block_scoped(value: *mut u32, ready: *mut u32, out: *mut u32) {
    let i = thread::index_1d() as usize;
    unsafe {
        if i == 0 {
            *value = 42;
            thread::grid_fence();
            ready.write_volatile(1);
        } else {
            while ready.read_volatile() == 0 {}
            thread::device_fence();
            *out.add(i) = *value;
        }
    }
}

#[kernel]
pub unsafe fn announce(value: *mut u32, ready: *mut u32, out: *mut u32) {
    let i = thread::index_1d() as usize;
    unsafe {
        if i == 0 {
            *value = 42;
            thread::device_fence();
            ready.write_volatile(1);
        } else {
            while ready.read_volatile() == 0 {}
            thread::device_fence();
            *out.add(i) = *value;
        }
    }
}
