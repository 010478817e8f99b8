//! Spin locks, and loops that retry a compare-and-swap.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unused)]

mod common;
use common::*;

fn acquire(lock: &AtomicU32) {
    while lock.compare_exchange(0, 1, Acquire, Relaxed).is_err() {}
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn plain_proved(out: *mut u32, lock: &AtomicU32) {
    unsafe {
        acquire(lock);
        *out += 1;
        lock.store(0, Release);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn in_a_loop_proved(out: *mut u32, lock: &AtomicU32, n: u32) {
    unsafe {
        for k in 0..n {
            acquire(lock);
            *out += k;
            lock.store(0, Release);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn section_in_the_loop_proved(out: *mut u32, lock: &AtomicU32) {
    unsafe {
        let mut done = false;
        while !done {
            if lock.compare_exchange(0, 1, Acquire, Relaxed).is_ok() {
                *out += 1;
                lock.store(0, Release);
                done = true;
            }
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn never_released_hangs(out: *mut u32, lock: &AtomicU32) {
    unsafe {
        acquire(lock);
        *out += 1;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn taken_twice_hangs(out: *mut u32, lock: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            acquire(lock);
            *out += 1;
            acquire(lock);
            lock.store(0, Release);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn kept_by_continue_may_hang(out: *mut u32, lock: &AtomicU32, xs: *const u32, n: usize) {
    unsafe {
        for k in 0..n {
            acquire(lock);
            if *xs.add(k) == 77 {
                continue;
            }
            *out += 1;
            lock.store(0, Release);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn opposite_orders_hangs(out: *mut u32, a: &AtomicU32, b: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            if block() % 2 == 0 {
                acquire(a);
                acquire(b);
            } else {
                acquire(b);
                acquire(a);
            }
            *out += 1;
            a.store(0, Release);
            b.store(0, Release);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn one_order_proved(out: *mut u32, a: &AtomicU32, b: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            acquire(a);
            acquire(b);
            *out += 1;
            a.store(0, Release);
            b.store(0, Release);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn transfer_may_hang(out: *mut u32, locks: *const AtomicU32, from: *const u32, to: *const u32) {
    unsafe {
        let (a, b) = (*from.add(index()) as usize, *to.add(index()) as usize);
        if a != b {
            acquire(&*locks.add(a));
            acquire(&*locks.add(b));
            *out.add(a) -= 1;
            *out.add(b) += 1;
            (*locks.add(b)).store(0, Release);
            (*locks.add(a)).store(0, Release);
        }
    }
}

// cuq: block = 32, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn philosophers_hangs(out: *mut u32, locks: *const AtomicU32) {
    unsafe {
        let (left, right) = (thread(), (thread() + 1) % 32);
        acquire(&*locks.add(left));
        acquire(&*locks.add(right));
        *out.add(left) += 1;
        *out.add(right) += 1;
        (*locks.add(right)).store(0, Release);
        (*locks.add(left)).store(0, Release);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn backs_off_from_a_kept_lock_unproved(out: *mut u32, a: &AtomicU32, b: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            loop {
                acquire(a);
                if b.compare_exchange(0, 1, Acquire, Relaxed).is_ok() {
                    break;
                }
                a.store(0, Release);
            }
            *out += block() as u32;
            a.store(0, Release);
        }
    }
}

// cuq: block = 64
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn barrier_under_lock_hangs(out: *mut u32, lock: &AtomicU32) {
    unsafe {
        acquire(lock);
        *out += 1;
        _syncthreads();
        lock.store(0, Release);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_proved(out: *mut u32, next: &AtomicU32, serving: &AtomicU32) {
    unsafe {
        let ticket = next.fetch_add(1, Relaxed);
        while serving.load(Acquire) != ticket {}
        *out += 1;
        serving.store(ticket + 1, Release);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_abandoned_hangs(out: *mut u32, next: &AtomicU32, serving: &AtomicU32, n: usize) {
    unsafe {
        let ticket = next.fetch_add(1, Relaxed);
        if thread() % 2 == 1 {
            return;
        }
        while serving.load(Acquire) != ticket {}
        *out += 1;
        serving.store(ticket + 1, Release);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn retry_proved(total: &AtomicU32, x: f32) {
    unsafe {
        let mut seen = total.load(Relaxed);
        while let Err(now) = total.compare_exchange(seen, (f32::from_bits(seen) + x).to_bits(), Relaxed, Relaxed) {
            seen = now;
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn retry_reloading_proved(most: &AtomicU32, xs: *const u32) {
    unsafe {
        loop {
            let seen = most.load(Relaxed);
            if most.compare_exchange(seen, seen.max(*xs.add(index())), Relaxed, Relaxed).is_ok() {
                break;
            }
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn retry_with_old_value_hangs(total: &AtomicU32) {
    unsafe {
        let seen = total.load(Relaxed);
        while total.compare_exchange(seen, seen + 1, Relaxed, Relaxed).is_err() {}
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn test_and_test_and_set_proved(out: *mut u32, lock: &AtomicU32) {
    unsafe {
        loop {
            while lock.load(Relaxed) != 0 {}
            if lock.compare_exchange(0, 1, Acquire, Relaxed).is_ok() {
                break;
            }
        }
        *out += 1;
        lock.store(0, Release);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_passed_by_adding_proved(out: *mut u32, next: &AtomicU32, serving: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            let ticket = next.fetch_add(1, Relaxed);
            while serving.load(Acquire) != ticket {}
            *out += 1;
            serving.fetch_add(1, Release);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn ticket_skipped_hangs(out: *mut u32, next: &AtomicU32, serving: &AtomicU32) {
    unsafe {
        let ticket = next.fetch_add(1, Relaxed);
        while serving.load(Acquire) != ticket {}
        *out += 1;
        serving.store(ticket + 2, Release);
    }
}
