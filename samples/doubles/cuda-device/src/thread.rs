primitives! {
    fn threadIdx_x() -> u32;
    fn threadIdx_y() -> u32;
    fn blockIdx_x() -> u32;
    fn blockIdx_y() -> u32;
    fn blockDim_x() -> u32;
    fn blockDim_y() -> u32;
    fn gridDim_x() -> u32;
    fn gridDim_y() -> u32;
    fn sync_threads();
    fn __launch_bounds_config<const THREADS: u32, const BLOCKS: u32>();
    fn __launch_contract_config<const DOMAIN: u8, const NARROW: bool>();
    fn __launch_contract_block_config<const X: u32, const Y: u32, const Z: u32>();
}

pub use __internal::index_1d;

pub struct ThreadIndex(usize);

impl ThreadIndex {
    pub fn get(&self) -> usize {
        self.0
    }
}

pub mod __internal {
    use super::*;

    /// As in the real crate, the index is past the end of every slice unless the launch is 1-D.
    pub fn index_1d() -> ThreadIndex {
        let linear = blockIdx_x() as usize * blockDim_x() as usize + threadIdx_x() as usize;
        ThreadIndex(if one_dimensional_launch() { linear } else { usize::MAX })
    }

    fn one_dimensional_launch() -> bool {
        blockDim_y() == 1 && gridDim_y() == 1
    }
}
