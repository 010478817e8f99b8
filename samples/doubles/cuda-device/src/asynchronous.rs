//! Copies, mbarriers, clusters and tensor cores.

#[derive(Clone, Copy)]
pub struct CuSimd<T, const N: usize> {
    pub data: [T; N],
}

pub mod cluster {
    primitives! {
        fn __cluster_config<const X: u32, const Y: u32, const Z: u32>();
        fn cluster_ctaidX() -> u32;
        fn barrier_cluster_arrive();
        fn barrier_cluster_wait();
        fn dsmem_read_u32(own: *const u32, rank: u32) -> u32;
    }

    pub fn cluster_sync() {
        barrier_cluster_arrive();
        barrier_cluster_wait();
    }
}

pub mod barrier {
    pub struct Barrier(pub u64);

    primitives! {
        fn mbarrier_init(barrier: *mut Barrier, count: u32);
        fn mbarrier_arrive(barrier: *const Barrier) -> u64;
        fn mbarrier_arrive_expect_tx(barrier: *const Barrier, count: u32, bytes: u32) -> u64;
        fn mbarrier_try_wait(barrier: *const Barrier, token: u64) -> bool;
        fn mbarrier_try_wait_parity(barrier: *const Barrier, parity: u32) -> bool;
        fn fence_proxy_async_shared_cta();
    }
}

pub mod async_copy {
    primitives! {
        fn cp_async_ca_4(to: *mut u32, from: *const u32);
        fn cp_async_wait_all();
    }
}

pub mod tma {
    primitives! {
        fn cp_async_bulk_tensor_1d_g2s(to: *mut u8, map: *const [u64; 16], x: i32, barrier: *mut crate::barrier::Barrier);
    }
}

pub mod wmma {
    primitives! {
        fn ldmatrix_x1(row: *const u32) -> u32;
        fn ldmatrix_x2_trans(row: *const u32) -> [u32; 2];
        fn mma_m16n8k8_f32_f16(c: [f32; 4], a: [u32; 2], b: u32) -> [f32; 4];
    }
}

pub mod wgmma {
    primitives! {
        fn make_smem_desc(tile: *const u8) -> u64;
        fn wgmma_fence();
        fn wgmma_commit_group();
        fn __wgmma_wait_group(pending: u64);
        fn wgmma_mma_m64n64k16_f32_bf16(sum: &mut [[f32; 8]; 4], a: u64, b: u64);
    }

    #[inline(always)]
    pub fn wgmma_wait_group<const N: u32>() {
        __wgmma_wait_group(N as u64);
    }
}

pub mod tcgen05 {
    primitives! {
        fn tcgen05_alloc(result: *mut u32, columns: u32);
        fn tcgen05_dealloc(address: u32, columns: u32);
        fn tcgen05_mma_f16(sum: u32, a: u64, b: u64, shape: u32, accumulates: bool);
        fn tcgen05_commit(barrier: *mut u64);
        fn tcgen05_ld_16x256b_pure(address: u32) -> crate::CuSimd<f32, 4>;
        fn tcgen05_load_wait();
        fn stmatrix_m8n8_x2(row: *mut u8, first: u32, second: u32);
    }
}
