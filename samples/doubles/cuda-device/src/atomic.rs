use core::cell::UnsafeCell;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum AtomicOrdering {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

macro_rules! atomics {
    ($($name:ident: $value:ty),*) => {$(
        #[repr(transparent)]
        pub struct $name(UnsafeCell<$value>);

        impl $name {
            primitives! {
                fn load(&self, order: AtomicOrdering) -> $value;
                fn store(&self, value: $value, order: AtomicOrdering);
                fn swap(&self, value: $value, order: AtomicOrdering) -> $value;
                fn fetch_add(&self, value: $value, order: AtomicOrdering) -> $value;
                fn fetch_min(&self, value: $value, order: AtomicOrdering) -> $value;
                fn compare_exchange_raw(
                    &self, expected: $value, new: $value, success: AtomicOrdering, failure: AtomicOrdering
                ) -> $value;
            }

            pub fn compare_exchange(
                &self, expected: $value, new: $value, success: AtomicOrdering, failure: AtomicOrdering
            ) -> Result<$value, $value> {
                match self.compare_exchange_raw(expected, new, success, failure) {
                    found if found == expected => Ok(found),
                    found => Err(found),
                }
            }
        }
    )*};
}

atomics!(BlockAtomicU32: u32, DeviceAtomicU32: u32, SystemAtomicU32: u32);
atomics!(DeviceAtomicI32: i32, DeviceAtomicF32: f32);
