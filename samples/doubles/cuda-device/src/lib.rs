//! A test double for the parts of cuda-oxide's `cuda-device` that Cuq's samples and tests use.
#![no_std]
#![allow(non_snake_case, unused_variables)]

/// Functions that the real backend replaces by PTX. They stay calls in MIR.
macro_rules! primitives {
    ($(fn $name:ident $(<$(const $c:ident: $k:ty),*>)? ($($arguments:tt)*) $(-> $result:ty)?;)*) => {$(
        #[inline(never)]
        pub fn $name $(<$(const $c: $k),*>)? ($($arguments)*) $(-> $result)? {
            unimplemented!()
        }
    )*};
}

mod asynchronous;
pub mod atomic;
mod disjoint;
pub mod grid;
pub mod shared;
pub mod thread;

pub use asynchronous::*;
pub use cuda_macros::{cluster_launch, device, kernel, launch_bounds, launch_contract, ptx_asm};
pub use disjoint::DisjointSlice;
pub use shared::{DynamicSharedArray, SharedArray};
pub use thread::*;

primitives! {
    fn threadfence_block();
    fn threadfence();
    fn threadfence_system();
}

pub mod warp {
    primitives! {
        fn lane_id() -> u32;
        fn sync_mask(mask: u32);
        fn shuffle_xor_sync(mask: u32, value: u32, lanes: u32) -> u32;
        fn shuffle_down_f32_sync(mask: u32, value: f32, delta: u32) -> f32;
        fn shuffle_sync(mask: u32, value: u32, lane: u32) -> u32;
        fn ballot_sync(mask: u32, predicate: bool) -> u32;
        fn redux_sync_min_i32(mask: u32, value: i32) -> i32;
    }
}

/// Neither is in Cuq's table: one stands for a future primitive, the other for code that stays a call.
pub mod unlisted {
    primitives! {
        fn primitive();
    }

    #[inline(never)]
    pub unsafe fn increment(count: *mut u32) {
        unsafe { *count += 1 }
    }
}

pub mod float {
    primitives! {
        fn ex2_approx_f32(x: f32) -> f32;
    }
}

/// What `ptx_asm!` expands to, for two inputs.
pub mod ptx {
    #[inline(never)]
    pub unsafe fn __ptx_asm_out_2<T, const X: usize, const Y: usize, const Z: usize, A, B>(
        template: &'static [u8; X],
        constraints: &'static [u8; Y],
        options: &'static [u8; Z],
        first: A,
        second: B,
    ) -> T {
        unimplemented!()
    }
}
