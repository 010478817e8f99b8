//! Waits for other blocks, which may not have started.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]
#![allow(unused)]

mod common;
use common::*;

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn grid_barrier_proved(arrived: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            arrived.fetch_add(1, Release);
            while arrived.load(Acquire) < _grid_dim_x() {}
        }
        _syncthreads();
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn undeclared_grid_barrier_proved(out: *mut u32, arrived: &AtomicU32) {
    unsafe {
        *out.add(index()) = 1;
        _syncthreads();
        if thread() == 0 {
            arrived.fetch_add(1, Release);
            while arrived.load(Acquire) != _grid_dim_x() {}
        }
    }
}

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn counts_threads_hangs(arrived: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            arrived.fetch_add(1, Release);
            while arrived.load(Acquire) < _grid_dim_x() * _block_dim_x() {}
        }
        _syncthreads();
    }
}

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn never_reset_hangs(arrived: &AtomicU32, rounds: u32) {
    unsafe {
        for _ in 0..rounds {
            if thread() == 0 {
                arrived.fetch_add(1, Release);
                while arrived.load(Acquire) != _grid_dim_x() {}
            }
            _syncthreads();
        }
    }
}

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn last_resets_hangs(arrived: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            if arrived.fetch_add(1, AcqRel) == _grid_dim_x() - 1 {
                arrived.store(0, Release);
            } else {
                while arrived.load(Acquire) != _grid_dim_x() {}
            }
        }
        _syncthreads();
    }
}

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn idle_block_leaves_hangs(arrived: &AtomicU32, n: usize) {
    unsafe {
        if block() * 32 >= n {
            return;
        }
        if thread() == 0 {
            arrived.fetch_add(1, Release);
            while arrived.load(Acquire) < _grid_dim_x() {}
        }
        _syncthreads();
    }
}

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn generation_read_late_hangs(arrived: &AtomicU32, generation: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            if arrived.fetch_add(1, AcqRel) == _grid_dim_x() - 1 {
                arrived.store(0, Relaxed);
                generation.fetch_add(1, Release);
            } else {
                let current = generation.load(Relaxed);
                while generation.load(Acquire) == current {}
            }
        }
        _syncthreads();
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn look_back_proved(out: *mut u32, ready: *const AtomicU32) {
    unsafe {
        if thread() == 0 {
            let mut sum = 1;
            if block() > 0 {
                while (*ready.add(block() - 1)).load(Acquire) == 0 {}
                sum += *out.add(block() - 1);
            }
            *out.add(block()) = sum;
            (*ready.add(block())).store(1, Release);
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn look_back_by_ticket_proved(out: *mut u32, ready: *const AtomicU32, tickets: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            let (tile, mut sum) = (tickets.fetch_add(1, Relaxed) as usize, 1);
            if tile > 0 {
                while (*ready.add(tile - 1)).load(Acquire) == 0 {}
                sum += *out.add(tile - 1);
            }
            *out.add(tile) = sum;
            (*ready.add(tile)).store(1, Release);
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn in_turn_proved(out: *mut u32, turn: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            while turn.load(Acquire) != _block_idx_x() {}
            *out += 1;
            turn.store(_block_idx_x() + 1, Release);
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn look_ahead_may_hang(out: *mut u32, ready: *const AtomicU32) {
    unsafe {
        if thread() == 0 {
            (*ready.add(block())).store(1, Release);
            if block() + 1 < _grid_dim_x() as usize {
                while (*ready.add(block() + 1)).load(Acquire) == 0 {}
            }
        }
    }
}

// cuq: block = 32, grid = 8
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn look_ahead_in_small_grid_proved(out: *mut u32, ready: *const AtomicU32) {
    unsafe {
        if thread() == 0 {
            (*ready.add(block())).store(1, Release);
            if block() + 1 < _grid_dim_x() as usize {
                while (*ready.add(block() + 1)).load(Acquire) == 0 {}
            }
        }
    }
}

// cuq: block = 32
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn first_block_collects_may_hang(arrived: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            arrived.fetch_add(1, Release);
            if block() == 0 {
                while arrived.load(Acquire) < _grid_dim_x() {}
            }
        }
    }
}

// cuq: block = 32, grid = 1000
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn last_block_produces_may_hang(out: *mut u32, flag: &AtomicU32) {
    unsafe {
        if thread() == 0 {
            if block() == 999 {
                flag.store(1, Release);
            } else {
                while flag.load(Acquire) == 0 {}
            }
        }
    }
}

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn rounds_proved(arrived: &AtomicU32, rounds: u32) {
    unsafe {
        for round in 0..rounds {
            if thread() == 0 {
                arrived.fetch_add(1, Release);
                while arrived.load(Acquire) < (round + 1) * _grid_dim_x() {}
            }
            _syncthreads();
        }
    }
}

// cuq: block = 32
// cuq: cooperative
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn overtaken_in_a_round_hangs(arrived: &AtomicU32, rounds: u32) {
    unsafe {
        for round in 0..rounds {
            if thread() == 0 {
                arrived.fetch_add(1, Release);
                while arrived.load(Acquire) != (round + 1) * _grid_dim_x() {}
            }
            _syncthreads();
        }
    }
}

// cuq: block = 1
// cuq: requires turns[..] == 0
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn in_turn_for_each_tile_proved(turns: *const AtomicU32) {
    unsafe {
        let (turn, slice) = (&*turns.add(block()), _block_idx_y());
        while turn.load(Acquire) != slice {}
        turn.store(slice + 1, Release);
    }
}
