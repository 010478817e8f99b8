//! One thread waits for a value that another stores.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unused)]

mod common;
use common::*;

// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn in_one_block_proved(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            *out = 7;
            flag.store(1, Release);
        } else if thread() == 32 {
            while flag.load(Acquire) == 0 {}
            *out.add(1) = *out;
        }
    }
}

// cuq: block = 1, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn two_blocks_proved(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if block() == 1 {
            *out = 7;
            flag.store(1, Release);
        } else {
            let mut seen = flag.load(Acquire);
            while seen != 1 {
                seen = flag.load(Acquire);
            }
            *out.add(1) = *out;
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn from_first_block_proved(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if index() == 0 {
            *out = 7;
            flag.store(1, Release);
        }
        if thread() == 0 {
            while flag.load(Relaxed) == 0 {}
            fence(Acquire);
        }
        _syncthreads();
        *out.add(1 + index()) = *out;
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn unset_on_one_path_hangs(out: *mut u32, flag: &AtomicU32, n: u32) {
    unsafe {
        if index() == 0 {
            if n <= 2 {
                return;
            }
            *out = n;
            flag.store(1, Release);
        } else if thread() == 0 {
            while flag.load(Acquire) == 0 {}
            *out.add(block()) = *out;
        }
    }
}

// cuq: block = 32, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn other_value_hangs(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if index() == 0 {
            flag.store(1, Release);
        } else if index() == 32 {
            let mut polls = 0u32;
            while flag.load(Acquire) != 2 {
                polls = polls.wrapping_add(1);
            }
            *out = polls;
        }
    }
}

// cuq: block = 64, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn set_after_barrier_hangs(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if thread() == 32 {
            while flag.load(Acquire) == 0 {}
        }
        _syncthreads();
        if thread() == 0 {
            flag.store(1, Release);
        }
    }
}

// cuq: block = 1, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn each_waits_first_hangs(flags: *const AtomicU32) {
    unsafe {
        while (*flags.add(1 - block())).load(Acquire) == 0 {}
        (*flags.add(block())).store(1, Release);
    }
}

// cuq: block = 1, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn pulse_hangs(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if block() == 0 {
            flag.store(1, Release);
            flag.store(0, Release);
        } else {
            while flag.load(Acquire) == 0 {}
        }
    }
}

// cuq: block = 1, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn time_out_proved(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if block() == 1 {
            let mut polls = 0u32;
            while flag.load(Acquire) == 0 && polls < 100_000_000 {
                polls += 1;
            }
            *out = polls;
        } else if *out.add(1) == 7 {
            flag.store(1, Release);
        }
    }
}

// cuq: block = 32, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn block_wide_poll_hangs(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        let seen: *mut u32;
        asm!(".shared .align 4 .b8 seen[4];", "cvta.shared.u64 {}, seen;", out(reg64) seen);
        if block() == 0 {
            flag.store(2, Release);
            return;
        }
        loop {
            if thread() == 0 {
                *seen = flag.load(Acquire);
            }
            _syncthreads();
            let is_set = *seen == 1;
            _syncthreads();
            if is_set {
                break;
            }
        }
    }
}

// cuq: block = 32, grid = 2
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn warp_wide_poll_unproved(flags: *const AtomicU32) {
    unsafe {
        if block() == 0 {
            if thread() < 31 {
                (*flags.add(thread())).store(1, Release);
            }
            return;
        }
        loop {
            let missing: u32;
            let flag = (*flags.add(thread())).load(Acquire);
            asm!("{{ .reg .pred p; setp.eq.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, -1; }}", out(reg32) missing, in(reg32) flag);
            if missing == 0 {
                break;
            }
        }
    }
}

// cuq: block = 1, grid = 1
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn set_by_host_unproved(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        while flag.load(Acquire) == 0 {}
        *out = 1;
    }
}
