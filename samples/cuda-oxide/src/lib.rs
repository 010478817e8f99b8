//! cuda-oxide kernels: two bugs, each followed by its correction, and a lock.
#![no_std]

use cuda_device::atomic::{AtomicOrdering, BlockAtomicU32, DeviceAtomicU32};
use cuda_device::{DisjointSlice, kernel, thread, threadfence};

/// Ordering bug: a relaxed store lets a reader see the flag before the value.
#[kernel]
pub unsafe fn broadcast_relaxed(value: *mut u32, ready: &DeviceAtomicU32, mut out: DisjointSlice<u32>) {
    let index = thread::index_1d();
    if index.get() == 0 {
        unsafe { *value = 42 };
        ready.store(1, AtomicOrdering::Relaxed);
    } else if let Some(slot) = out.get_mut(index) {
        while ready.load(AtomicOrdering::Acquire) == 0 {}
        *slot = unsafe { *value };
    }
}

#[kernel]
pub unsafe fn broadcast(value: *mut u32, ready: &DeviceAtomicU32, mut out: DisjointSlice<u32>) {
    let index = thread::index_1d();
    if index.get() == 0 {
        unsafe { *value = 42 };
        ready.store(1, AtomicOrdering::Release);
    } else if let Some(slot) = out.get_mut(index) {
        while ready.load(AtomicOrdering::Acquire) == 0 {}
        *slot = unsafe { *value };
    }
}

/// Scope bug: the addition is atomic only among the threads of one block.
#[kernel]
pub fn total_block_scoped(input: &[u32], sum: &BlockAtomicU32) {
    if let Some(&item) = input.get(thread::index_1d().get()) {
        sum.fetch_add(item, AtomicOrdering::Relaxed);
    }
}

#[kernel]
pub fn total(input: &[u32], sum: &DeviceAtomicU32) {
    if let Some(&item) = input.get(thread::index_1d().get()) {
        sum.fetch_add(item, AtomicOrdering::Relaxed);
    }
}

/// A spin lock: the fence after the relaxed compare-exchange acquires, and the store releases.
#[kernel]
pub unsafe fn largest(input: &[u32], lock: &DeviceAtomicU32, best: *mut u32) {
    if let Some(&item) = input.get(thread::index_1d().get()) {
        while lock.compare_exchange(0, 1, AtomicOrdering::Relaxed, AtomicOrdering::Relaxed).is_err() {}
        threadfence();
        unsafe { *best = item.max(*best) };
        lock.store(0, AtomicOrdering::Release);
    }
}
