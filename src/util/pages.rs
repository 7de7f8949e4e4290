//! A large block of zeros, of which only what is written takes up memory where the system allows that.

#[cfg(not(target_family = "wasm"))]
pub(crate) use self::mapped::Pages;
#[cfg(target_family = "wasm")]
pub(crate) use self::plain::Pages;

pub(crate) const HUGE_PAGE: usize = 2 << 20;

#[cfg(not(target_family = "wasm"))]
mod mapped {
    use memmap2::{MmapMut, MmapOptions};

    use super::HUGE_PAGE;

    /// A smaller block is not worth clearing whole huge pages for.
    #[cfg(target_os = "linux")]
    const MIN_HUGE_BYTES: usize = 4 * HUGE_PAGE;

    /// The first touch of a small page costs several times as much as computing the values on it, so this asks for huge ones.
    pub(crate) struct Pages(MmapMut);

    impl Pages {
        /// At least so many bytes, unless the system refuses them.
        pub(crate) fn new(bytes: usize) -> Option<Self> {
            let bytes = bytes.checked_next_multiple_of(HUGE_PAGE)?;
            let memory = MmapOptions::new().len(bytes).no_reserve_swap().map_anon().ok()?;
            #[cfg(target_os = "linux")]
            if bytes > MIN_HUGE_BYTES {
                _ = memory.advise(memmap2::Advice::HugePage);
            }
            Some(Self(memory))
        }

        pub(crate) fn values<T: bytemuck::Pod>(&self) -> &[T] {
            bytemuck::cast_slice(&self.0)
        }

        pub(crate) fn values_mut<T: bytemuck::Pod>(&mut self) -> &mut [T] {
            bytemuck::cast_slice_mut(&mut self.0)
        }
    }
}

/// WebAssembly has no mappings.
#[cfg(target_family = "wasm")]
mod plain {
    pub(crate) struct Pages(Vec<u64>);

    impl Pages {
        pub(crate) fn new(bytes: usize) -> Option<Self> {
            bytemuck::allocation::try_zeroed_vec(bytes.div_ceil(size_of::<u64>())).ok().map(Self)
        }

        pub(crate) fn values<T: bytemuck::Pod>(&self) -> &[T] {
            bytemuck::cast_slice(&self.0)
        }

        pub(crate) fn values_mut<T: bytemuck::Pod>(&mut self) -> &mut [T] {
            bytemuck::cast_slice_mut(&mut self.0)
        }
    }
}
