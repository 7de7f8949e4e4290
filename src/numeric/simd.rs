//! Portable SIMD: run-time dispatch to the best instruction set, and vector operations generic over `f32` and `f64`.

use std::{fmt::Debug, ops};

use bytemuck::Pod;

pub(crate) use pulp::Simd;

/// The instruction set in use.
#[derive(Clone, Copy)]
pub(crate) enum Isa {
    Native(pulp::Arch),
    /// As many lanes as AVX-512, in plain Rust, so that any CPU can test that layout.
    #[cfg(test)]
    Wide,
    /// As many lanes as NEON, in plain Rust, so that any CPU can test that layout.
    #[cfg(test)]
    Narrow,
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Isa>> = const { std::cell::Cell::new(None) };
}

#[inline]
pub(crate) fn isa() -> Isa {
    #[cfg(test)]
    if let Some(isa) = FORCED.get() {
        return isa;
    }
    // WebAssembly cannot detect features at run time, but every engine has had SIMD since 2023.
    #[cfg(target_arch = "wasm32")]
    pulp::wasm::enable_simd128();
    Isa::Native(pulp::Arch::new())
}

/// Runs `work` on the CPU's best instruction set, on the portable fallback, and on 512 and 128 bits.
#[cfg(test)]
pub(crate) fn on_every_isa<R: Send>(work: impl Fn() -> R + Sync) -> [R; 4] {
    [isa(), Isa::Native(pulp::Arch::Scalar), Isa::Wide, Isa::Narrow].map(|isa| {
        let pool = rayon::ThreadPoolBuilder::new().start_handler(move |_| FORCED.set(Some(isa)));
        pool.build().unwrap().install(&work)
    })
}

/// Makes a closure `FnOnce`. Any other kind of closure is called through a shim, which the compiler may not inline, and
/// the body then loses its vector instructions.
#[inline(always)]
pub(crate) fn once<R>(body: impl FnOnce() -> R) -> impl FnOnce() -> R {
    body
}

/// Compiles `body` once for each instruction set, and runs the best that the CPU has.
///
/// Only what is inlined into `body` gets those instructions, so it must call `#[inline(always)]`
/// functions and use loops rather than closures around vector operations.
macro_rules! dispatch {
    (|$simd:ident| $body:expr) => {{
        use $crate::numeric::simd::{Isa, once};
        match $crate::numeric::simd::isa() {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Isa::Native(pulp::Arch::V4($simd)) => pulp::Simd::vectorize(
                $simd,
                once(
                    #[inline(always)]
                    || $body,
                ),
            ),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Isa::Native(pulp::Arch::V3($simd)) => pulp::Simd::vectorize(
                $simd,
                once(
                    #[inline(always)]
                    || $body,
                ),
            ),
            #[cfg(target_arch = "aarch64")]
            Isa::Native(pulp::Arch::Neon($simd)) => pulp::Simd::vectorize(
                $simd,
                once(
                    #[inline(always)]
                    || $body,
                ),
            ),
            #[cfg(target_arch = "wasm32")]
            Isa::Native(pulp::Arch::Simd128($simd)) => pulp::Simd::vectorize(
                $simd,
                once(
                    #[inline(always)]
                    || $body,
                ),
            ),
            #[cfg(test)]
            Isa::Wide => {
                let $simd = pulp::Scalar512b;
                $body
            }
            #[cfg(test)]
            Isa::Narrow => {
                let $simd = pulp::Scalar128b;
                $body
            }
            Isa::Native(_) => {
                let $simd = pulp::Scalar;
                $body
            }
        }
    }};
}
pub(crate) use dispatch;

/// `f32` or `f64`, with the vector operations that the kernels need.
pub(crate) trait Real:
    Pod
    + Debug
    + PartialOrd
    + Send
    + Sync
    + ops::Add<Output = Self>
    + ops::Sub<Output = Self>
    + ops::Mul<Output = Self>
    + ops::Neg<Output = Self>
{
    type Vector<S: Simd>: Pod;

    const ZERO: Self;
    const EPSILON: f64;
    /// The root mean square of the relative error of one rounding, taken as uniformly distributed over ±ε/2.
    const ROUNDING: f64 = Self::EPSILON * 0.288_675;
    /// Whether the type is `f32`.
    const SINGLE: bool;

    fn of(value: f64) -> Self;
    fn of_byte(value: u8) -> Self;
    fn wide(self) -> f64;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn vadd<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vsub<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vmul<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vdiv<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vmin<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vmax<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// a·b + c.
    fn vfma<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    /// `yes` in the lanes where a > b, and `no` in the others.
    fn if_greater<S: Simd>(
        simd: S,
        a_b: [Self::Vector<S>; 2],
        yes: Self::Vector<S>,
        no: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn largest<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
    /// Adds the whole number in the low bits of each lane of `power` to the exponent of `a`.
    fn add_exponent<S: Simd>(a: Self::Vector<S>, power: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! impl_real {
    ($float:ident, $bits:ty, $vector:ident, $splat:ident, $fma:ident, $greater:ident, $select:ident,
     $largest:ident, $($name:ident = $op:ident),*) => {
        impl Real for $float {
            type Vector<S: Simd> = S::$vector;

            const ZERO: Self = 0.0;
            const EPSILON: f64 = $float::EPSILON as f64;
            const SINGLE: bool = size_of::<Self>() == 4;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn of_byte(value: u8) -> Self {
 value.into()
 }
 #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }
            $(#[inline(always)]
            fn $name<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$op(a, b)
            })*
            #[inline(always)]
            fn vfma<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fma(a, b, c)
            }
            #[inline(always)]
            fn if_greater<S: Simd>(simd: S, [a, b]: [S::$vector; 2], yes: S::$vector, no: S::$vector) -> S::$vector {
                simd.$select(simd.$greater(a, b), yes, no)
            }
            #[inline(always)]
            fn largest<S: Simd>(simd: S, a: S::$vector) -> Self {
                simd.$largest(a)
            }
            #[inline(always)]
            fn add_exponent<S: Simd>(mut a: S::$vector, power: S::$vector) -> S::$vector {
                let powers: &[$bits] = bytemuck::cast_slice(std::slice::from_ref(&power));
                let lanes: &mut [$bits] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut a));
                for lane in 0..size_of::<S::$vector>() / size_of::<Self>() {
                    lanes[lane] = lanes[lane].wrapping_add(powers[lane] << ($float::MANTISSA_DIGITS - 1));
                }
                a
            }
        }
    };
}

impl_real! {
    f32, u32, f32s, splat_f32s, mul_add_e_f32s, greater_than_f32s, select_f32s, reduce_max_f32s,
    vadd = add_f32s, vsub = sub_f32s, vmul = mul_f32s, vdiv = div_f32s, vmin = min_f32s, vmax = max_f32s
}
impl_real! {
    f64, u64, f64s, splat_f64s, mul_add_e_f64s, greater_than_f64s, select_f64s, reduce_max_f64s,
    vadd = add_f64s, vsub = sub_f64s, vmul = mul_f64s, vdiv = div_f64s, vmin = min_f64s, vmax = max_f64s
}

/// Buffers are padded to a multiple of this length, which is a whole number of vectors on every instruction set.
pub(crate) const PADDING: usize = 16;

#[inline(always)]
pub(crate) fn lanes<T: Real, S: Simd>(_: S) -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// The whole vectors at the start of `values`.
#[inline(always)]
pub(crate) fn vectors<T: Real, S: Simd>(simd: S, values: &[T]) -> &[T::Vector<S>] {
    bytemuck::cast_slice(&values[..values.len() - values.len() % lanes::<T, S>(simd)])
}

#[inline(always)]
pub(crate) fn vectors_mut<T: Real, S: Simd>(simd: S, values: &mut [T]) -> &mut [T::Vector<S>] {
    let whole = values.len() - values.len() % lanes::<T, S>(simd);
    bytemuck::cast_slice_mut(&mut values[..whole])
}

/// Loads a vector of `f64` from the start of `values`, converting from `f32` if necessary.
#[inline(always)]
pub(crate) fn widen<T: Real, S: Simd>(simd: S, values: &[T]) -> S::f64s {
    let values = &values[..lanes::<f64, S>(simd)];
    let mut vector = simd.splat_f64s(0.0);
    let wide: &mut [f64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut vector));
    for lane in 0..values.len() {
        wide[lane] = values[lane].wide();
    }
    vector
}

/// Starts to load `values` into the CPU cache, without waiting for them. It does nothing except on x86-64.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        for line in values.chunks(64 / size_of::<T>()) {
            sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.as_ptr().cast());
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
