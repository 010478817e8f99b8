//! Every thread updates a total under an MCS queue lock. Wrong: the lock is handed to a queued
//! successor with a relaxed store.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::*;
use core::sync::atomic::{AtomicU32, Ordering::*, fence};

#[repr(C)]
pub struct Node {
    next: AtomicU32,
    granted: AtomicU32,
}

// cuq: requires *tail == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn queue_lock(nodes: *const Node, tail: &AtomicU32, total: *mut u32) {
    unsafe {
        let me = (_block_idx_x() * _block_dim_x() + _thread_idx_x()) + 1;
        let node = &*nodes.add(me as usize);
        node.next.store(0, Relaxed);
        node.granted.store(0, Relaxed);
        fence(Release);
        let ahead = tail.swap(me, Relaxed);
        fence(Acquire);
        if ahead != 0 {
            (*nodes.add(ahead as usize)).next.store(me, Release);
            while node.granted.load(Acquire) == 0 {}
        }
        *total += me;
        if tail.compare_exchange(me, 0, Release, Relaxed).is_err() {
            let behind = loop {
                match node.next.load(Acquire) {
                    0 => continue,
                    behind => break behind,
                }
            };
            (*nodes.add(behind as usize)).granted.store(1, Relaxed); //~ weak-ordering
        }
    }
}
