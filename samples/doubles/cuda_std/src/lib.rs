//! A test double for the parts of Rust-CUDA's `cuda_std` that Cuq's samples and tests use.
#![feature(asm_experimental_arch)]

pub use cuda_std_macros::{address_space, kernel};

pub mod thread {
    unsafe extern "C" {
        safe fn __nvvm_thread_idx_x() -> u32;
        safe fn __nvvm_block_idx_x() -> u32;
        safe fn __nvvm_block_dim_x() -> u32;
        safe fn __nvvm_block_barrier();
        safe fn __nvvm_grid_fence();
        safe fn __nvvm_device_fence();
    }

    pub fn thread_idx_x() -> u32 {
        __nvvm_thread_idx_x()
    }

    pub fn index_1d() -> u32 {
        __nvvm_block_idx_x() * __nvvm_block_dim_x() + thread_idx_x()
    }

    pub fn sync_threads() {
        __nvvm_block_barrier()
    }

    pub fn sync_threads_count(predicate: u32) -> u32 {
        unsafe extern "C" {
            safe fn __nvvm_sync_threads_count(predicate: u32) -> u32;
        }
        __nvvm_sync_threads_count(predicate)
    }

    pub fn grid_fence() {
        __nvvm_grid_fence()
    }

    pub fn device_fence() {
        __nvvm_device_fence()
    }
}

pub mod shared {
    pub fn dynamic_shared_mem<T>() -> *mut T {
        unsafe extern "C" {
            static mut DYN_SHARED: u128;
        }
        (&raw mut DYN_SHARED).cast()
    }
}

pub mod warp {
    #[repr(C)]
    pub struct WarpShuffleResult {
        value: u32,
        predicate: u8,
    }

    pub unsafe fn sync_warp(mask: u32) {
        unsafe extern "C" {
            safe fn sync(mask: u32);
        }
        sync(mask)
    }

    pub unsafe fn warp_shuffle_xor(mask: u32, value: u32, lane_mask: u32, width: u32) -> (u32, bool) {
        unsafe extern "C" {
            safe fn __nvvm_warp_shuffle(mask: u32, mode: u32, a: u32, b: u32, c: u32) -> WarpShuffleResult;
        }
        let received = __nvvm_warp_shuffle(mask, 3, value, lane_mask, (32 - width) * 256 + 31);
        (received.value, received.predicate != 0)
    }
}

/// As built for Rust-CUDA's default architecture, which has only volatile accesses and `membar`.
pub mod atomic {
    pub mod mid {
        use core::arch::asm;
        use core::sync::atomic::Ordering;

        pub unsafe fn atomic_load_32_device(cell: *mut u32, ordering: Ordering) -> u32 {
            let acquires = !matches!(ordering, Ordering::Relaxed);
            let value;
            unsafe { asm!("ld.volatile.u32 {}, [{}];", out(reg32) value, in(reg64) cell) };
            if acquires {
                device_thread_fence(ordering);
            }
            value
        }

        pub unsafe fn atomic_store_32_device(cell: *mut u32, ordering: Ordering, value: u32) {
            device_thread_fence(ordering);
            unsafe { asm!("st.volatile.u32 [{}], {};", in(reg64) cell, in(reg32) value) };
        }

        pub fn device_thread_fence(ordering: Ordering) {
            match env!("CUDA_ARCH") {
                _ if ordering == Ordering::Relaxed => {}
                "600" | "610" | "620" => unsafe { asm!("membar.gl;") },
                _ => unsafe { asm!("fence.acq_rel.gl;") }, // as upstream, which is not valid PTX
            }
        }
    }
}
