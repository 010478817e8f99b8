//! Each line of `answers` stores the number in its comment. Together they use every format of rustc's that Cuq reads.
#![no_std]
use core::sync::atomic::{AtomicU32, Ordering};

trait Width {
    const WORDS: u32 = 1;
    fn words(&self) -> u32 { 1 }
}
impl Width for u32 {}
trait Erased { fn length(&self) -> u32; }
impl<T: Width> Erased for T { fn length(&self) -> u32 { self.words() } }
macro_rules! wide {
    ($name:ty, $words:expr) => {
        impl Width for $name {
            const WORDS: u32 = $words;
            #[inline(never)]
            fn words(&self) -> u32 { $words }
        }
    };
}
wide!(Option<u32>, 2);
wide!(u64, 3);

const N: u32 = 4;
#[inline(never)]
fn scaled<T: Width, const N: u32>(value: T, then: impl FnOnce(u32) -> u32) -> u32 {
    then(T::WORDS * 100 + value.words() * 10 + N) + crate::N
}

#[repr(C)]
struct Padded(u8, u32);
#[repr(i8)]
enum Level { Low = -2, High = 7 }
struct Note(*mut u32, u32);
impl Drop for Note {
    fn drop(&mut self) { unsafe { *self.0 = *self.0 * 10 + self.1 } }
}

#[unsafe(no_mangle)]
pub unsafe fn answers(out: &mut [u32; 8], flag: &AtomicU32) {
    out[0] = scaled::<_, 5>(Some(0u32), |x| x + 1000); // 1229
    out[1] = scaled::<_, 6>(0u64, core::convert::identity) + u32::WORDS; // 341
    out[2] = (core::mem::offset_of!(Padded, 1) + size_of::<Padded>()) as u32; // 12
    out[3] = unsafe { core::mem::transmute::<Option<bool>, u8>(None) } as u32; // 2
    let level = Level::Low;
    out[4] = (level as i32 + 10) as u32; // 8
    let mut order = 0;
    {
        struct Pair(Note, Option<Note>);
        let _first = Pair(Note(&raw mut order, 1), Some(Note(&raw mut order, 2)));
    }
    out[5] = order; // 12
    struct Pair([u8; 3]);
    let _second = Pair([0; 3]); // older compilers describe a local type only if a variable has it
    out[6] = size_of::<Pair>() as u32 + u16::MAX as u32; // 65538
    let erased: &dyn Erased = &0u64;
    out[7] = erased.length(); // 3
    flag.store(9, Ordering::Release); // 9
}
