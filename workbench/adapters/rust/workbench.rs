//! Lets the `workbench` command judge a sampler that is written in Rust. Copy this one file, which
//! needs only Rust 1.82 or later, in any edition. It speaks version 1 of the workbench's protocol.
//! SPDX-License-Identifier: Apache-2.0
//!
//! ```ignore
//! mod workbench;
//!
//! fn sampler(call: &mut workbench::Call) -> Vec<f64> {
//!     let rate = call.number("rate");
//!     call.draws(|rng| -(1.0 - rng.next_f64()).ln() / rate)
//! }
//!
//! fn main() {
//!     workbench::serve("rng, rate=1, size", sampler);
//! }
//! ```
//!
//! `serve` reads requests from standard input, calls the sampler for each, and writes back its
//! values. The sampler may print, and may panic to refuse an input. Under `panic = "abort"` that is
//! a crash. To hand the generator to the `rand` crates, see `impl_rng_core!`.

// Each program uses only a part of this file.
#![allow(dead_code)]

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::collections::HashMap;
use std::convert::TryFrom;
use std::env;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufWriter, Write};
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::str::FromStr;
use std::sync::Arc;

/// What a panic carries if it is to give a reply other than `raised`.
struct Stop {
    reply_type: &'static str,
    message: String,
}

/// Says that the sampler does not offer this input. The validator skips that case.
pub fn unsupported(message: impl Display) -> ! {
    panic::panic_any(Stop { reply_type: "unsupported", message: message.to_string() })
}

/// Reports a mistake in the wrapping, which is no fault of the sampler.
fn misuse(message: String) -> ! {
    panic::panic_any(Stop { reply_type: "misused", message })
}

/// SplitMix64, except that the validator may put words of its own choosing at some positions, to
/// reach inputs that are too rare to draw. Each `next_` method takes the top bits of one word.
#[derive(Clone, Debug)]
pub struct Rng {
    seed: u64,
    position: u64,
    /// Each forced position, with its word. Clones share the list, so that cloning stays cheap.
    forced: Arc<Vec<(u64, u64)>>,
    next_forced: usize,
}

impl Rng {
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        let position = self.position;
        self.position += 1;
        if let Some(&(_, word)) = self.forced.get(self.next_forced).filter(|at| at.0 == position) {
            self.next_forced += 1;
            return word;
        }
        let z = self.seed.wrapping_add((position + 1).wrapping_mul(0x9e3779b97f4a7c15));
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58476d1ce4e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d049bb133111eb);
        z ^ (z >> 31)
    }

    #[inline]
    pub fn next_u32(&mut self) -> u32 {
        (self.next_u64() >> 32) as u32
    }

    /// One of the 2^53 evenly spaced numbers in [0, 1).
    #[inline]
    pub fn next_f64(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// One of the 2^24 evenly spaced numbers in [0, 1). Rounding an f64 in its place could give 1.
    #[inline]
    pub fn next_f32(&mut self) -> f32 {
        (self.next_u32() >> 8) as f32 / (1u32 << 24) as f32
    }

    /// Takes a word for every eight bytes. Read as a little-endian number, each such part holds the
    /// word's top bits, and so does a shorter part at the end.
    pub fn fill_bytes(&mut self, bytes: &mut [u8]) {
        for part in bytes.chunks_mut(8) {
            let unused = 8 - part.len();
            part.copy_from_slice(&self.next_u64().to_le_bytes()[unused..]);
        }
    }

    /// The number of words that have been taken since the seed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Passes over so many words, forced or not.
    pub fn skip(&mut self, count: u64) {
        self.position += count;
        let position = self.position;
        self.next_forced = self.forced.partition_point(|at| at.0 < position);
    }

    /// Hands out this word at this position. Force positions in rising order.
    pub fn force(&mut self, position: u64, word: u64) {
        Arc::make_mut(&mut self.forced).push((position, word));
    }
}

/// Makes `workbench::Rng` a generator for the `rand` crates. This file depends on none of them, so
/// name the crate and the version that you have, once, below `mod workbench;`:
///
/// ```ignore
/// impl_rng_core!(rand 0.8); // or rand 0.9, rand 0.10, rand_core 0.6, rand_core 0.9, ...
///
/// fn sampler(call: &mut workbench::Call) -> Vec<f64> {
///     let normal = Normal::new(call.number("loc"), call.number("scale")).unwrap();
///     call.draws(|rng| normal.sample(rng))
/// }
/// ```
///
/// For a version with another trait, pass its methods on to those of `Rng`, as each rule here does.
#[macro_export]
macro_rules! impl_rng_core {
    (@methods) => {
        fn next_u32(&mut self) -> u32 {
            workbench::Rng::next_u32(self)
        }
        fn next_u64(&mut self) -> u64 {
            workbench::Rng::next_u64(self)
        }
        fn fill_bytes(&mut self, bytes: &mut [u8]) {
            workbench::Rng::fill_bytes(self, bytes)
        }
    };
    // rand 0.8 is built on rand_core 0.6. From 0.9 on, the two have the same numbers.
    ($library:ident 0.6) => {
        impl_rng_core!($library 0.8);
    };
    ($library:ident 0.8) => {
        impl $library::RngCore for workbench::Rng {
            impl_rng_core!(@methods);
            fn try_fill_bytes(
                &mut self,
                bytes: &mut [u8],
            ) -> ::std::result::Result<(), $library::Error> {
                workbench::Rng::fill_bytes(self, bytes);
                Ok(())
            }
        }
    };
    ($library:ident 0.9) => {
        impl $library::RngCore for workbench::Rng {
            impl_rng_core!(@methods);
        }
    };
    ($library:ident 0.10) => {
        impl $library::TryRng for workbench::Rng {
            type Error = ::std::convert::Infallible;
            fn try_next_u32(&mut self) -> ::std::result::Result<u32, Self::Error> {
                Ok(workbench::Rng::next_u32(self))
            }
            fn try_next_u64(&mut self) -> ::std::result::Result<u64, Self::Error> {
                Ok(workbench::Rng::next_u64(self))
            }
            fn try_fill_bytes(
                &mut self,
                bytes: &mut [u8],
            ) -> ::std::result::Result<(), Self::Error> {
                workbench::Rng::fill_bytes(self, bytes);
                Ok(())
            }
        }
    };
    ($($other:tt)*) => {
        compile_error!("give a crate, and 0.6, 0.8, 0.9 or 0.10, as in impl_rng_core!(rand 0.8)");
    };
}

/// What a sampler returns: its values in one run, row by row. A `Vec` of floats, bools or integers
/// of up to 64 bits becomes one by itself, or through `into`.
pub struct Values {
    type_name: String,
    bytes: Vec<u8>,
    width: usize,
    read: fn(&[u8]) -> f64,
}

macro_rules! impl_values_from {
    ($family:literal: $($number:ty),*) => {$(
        impl From<Vec<$number>> for Values {
            fn from(values: Vec<$number>) -> Values {
                const WIDTH: usize = size_of::<$number>();
                let each = values.into_iter().map(<$number>::to_le_bytes);
                Values {
                    type_name: format!("{}{}", $family, 8 * WIDTH),
                    bytes: each.collect::<Vec<[u8; WIDTH]>>().into_flattened(),
                    width: WIDTH,
                    read: |bytes| <$number>::from_le_bytes(as_array(bytes)) as f64,
                }
            }
        }
    )*};
}

impl_values_from!("float": f32, f64);
impl_values_from!("int": i8, i16, i32, i64, isize);
impl_values_from!("uint": u8, u16, u32, u64, usize);

impl From<Vec<bool>> for Values {
    fn from(values: Vec<bool>) -> Values {
        let bytes: Vec<u8> = values.into_iter().map(u8::from).collect();
        Values { type_name: "bool".to_string(), ..Values::from(bytes) }
    }
}

impl Values {
    /// Takes each value's bits, as `to_bits` gives them in the `half` crate.
    pub fn float16(bits: Vec<u16>) -> Values {
        Values { type_name: "float16".to_string(), read: read_float16, ..Values::from(bits) }
    }

    /// Takes each value's bits, which are the top half of an f32's.
    pub fn bfloat16(bits: Vec<u16>) -> Values {
        let read = |bytes: &[u8]| f32::from_le_bytes([0, 0, bytes[0], bytes[1]]) as f64;
        Values { type_name: "bfloat16".to_string(), read, ..Values::from(bits) }
    }

    pub fn count(&self) -> usize {
        self.bytes.len() / self.width
    }

    pub fn at(&self, index: usize) -> f64 {
        (self.read)(&self.bytes[index * self.width..][..self.width])
    }
}

fn as_array<const LENGTH: usize>(bytes: &[u8]) -> [u8; LENGTH] {
    let mut array = [0; LENGTH];
    array.copy_from_slice(bytes);
    array
}

/// Decodes a float16, which has a sign, five bits of exponent, and ten of fraction.
fn read_float16(bytes: &[u8]) -> f64 {
    let bits = u16::from_le_bytes(as_array(bytes));
    let size = match ((bits >> 10) & 31, bits & 1023) {
        (0, fraction) => fraction as f64 / (1 << 24) as f64,
        (31, 0) => f64::INFINITY,
        (31, _) => f64::NAN,
        (exponent, fraction) => ((1024 + fraction as u64) << exponent) as f64 / (1 << 25) as f64,
    };
    if bits >> 15 == 1 { -size } else { size }
}

struct Argument {
    shape: Vec<usize>,
    values: Vec<f64>,
    /// An f64 cannot hold every i64, so a whole number is also kept as it came.
    whole: Option<i64>,
}

/// One call of the sampler: its generator, and its arguments by the names in the signature.
pub struct Call {
    pub rng: Rng,
    arguments: HashMap<String, Argument>,
}

impl Call {
    /// Whether the call has this argument. One that is switched off, as top_k may be, is left out.
    pub fn has(&self, name: &str) -> bool {
        self.arguments.contains_key(name)
    }

    pub fn number(&self, name: &str) -> f64 {
        let argument = self.find(name);
        if !argument.shape.is_empty() {
            misuse(format!("{name} is an array; read it with call.array"));
        }
        argument.values[0]
    }

    /// A whole number. One that does not fit the type, as 2^40 does not fit an i32, is refused.
    #[track_caller]
    pub fn integer<T: TryFrom<i128>>(&self, name: &str) -> T {
        let value = self.find(name).whole.map(i128::from).unwrap_or_else(|| {
            let given = self.number(name);
            // The fraction of an infinity is NaN, so that is no whole number either.
            if given.fract() != 0.0 {
                misuse(format!("{name} is no whole number; read it with call.number"));
            }
            // A cast would turn a larger number into the largest i128.
            assert!(given.abs() < i128::MAX as f64, "{} = {:e} does not fit its type", name, given);
            given as i128
        });
        match T::try_from(value) {
            Ok(narrowed) => narrowed,
            Err(_) => panic!("{} = {} does not fit its type", name, value),
        }
    }

    /// An array's values, row by row. They are a copy, so the generator can be used beside them.
    pub fn array(&self, name: &str) -> Vec<f64> {
        self.find(name).values.clone()
    }

    /// The same as f32. In an audit they are exact in the dtype that was asked for.
    pub fn array_f32(&self, name: &str) -> Vec<f32> {
        self.find(name).values.iter().map(|&value| value as f32).collect()
    }

    pub fn shape(&self, name: &str) -> Vec<usize> {
        self.find(name).shape.clone()
    }

    /// Calls `draw` as many times as the argument `size` says, and gathers what it gives.
    pub fn draws<T>(&mut self, mut draw: impl FnMut(&mut Rng) -> T) -> Vec<T> {
        let size: usize = self.integer("size");
        (0..size).map(|_| draw(&mut self.rng)).collect()
    }

    fn find(&self, name: &str) -> &Argument {
        self.arguments.get(name).unwrap_or_else(|| {
            misuse(format!(
                "the sampler reads {name}, which this call does not have; name it in the \
                 signature, and if it can be switched off, ask call.has first"
            ))
        })
    }

    // `serve` makes a call through the methods below, and so does a witness in a report.

    /// The seed is an i64, so that a witness can give the same variable to `set_integer`.
    pub fn new(seed: i64) -> Call {
        let rng = Rng { seed: seed as u64, position: 0, forced: Arc::default(), next_forced: 0 };
        Call { rng, arguments: HashMap::new() }
    }

    pub fn set_integer(&mut self, name: &str, value: i64) {
        let argument = Argument { shape: vec![], values: vec![value as f64], whole: Some(value) };
        self.arguments.insert(name.to_string(), argument);
    }

    pub fn set_number(&mut self, name: &str, value: f64) {
        self.set_array(name, &[], &[value]);
    }

    /// If there are fewer values than the shape holds, they are repeated.
    pub fn set_array(&mut self, name: &str, shape: &[usize], values: &[f64]) {
        let values = values.iter().copied().cycle().take(shape.iter().product()).collect();
        let argument = Argument { shape: shape.to_vec(), values, whole: None };
        self.arguments.insert(name.to_string(), argument);
    }
}

fn read_fields(input: &mut impl BufRead) -> io::Result<Vec<String>> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    let line = line.strip_suffix('\n').ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(line.split(' ').map(String::from).collect())
}

fn parsed<T: FromStr>(fields: &[String], index: usize) -> io::Result<T> {
    let number = fields.get(index).and_then(|field| field.parse().ok());
    number.ok_or_else(|| io::Error::other(format!("{fields:?} is no part of a request")))
}

fn read_binary(input: &mut impl BufRead, byte_count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; byte_count];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_argument(input: &mut impl BufRead, call: &mut Call) -> io::Result<()> {
    let fields = read_fields(input)?;
    let value_or_axes: i64 = parsed(&fields, 2)?;
    if fields[1] == "integer" {
        call.set_integer(&fields[0], value_or_axes);
        return Ok(());
    }
    let lengths = (0..value_or_axes as usize).map(|axis| parsed(&fields, 3 + axis));
    let shape = lengths.collect::<io::Result<Vec<usize>>>()?;
    let bytes = read_binary(input, 8 * shape.iter().product::<usize>())?;
    let values = bytes.chunks_exact(8).map(|value| f64::from_le_bytes(as_array(value))).collect();
    call.arguments.insert(fields[0].clone(), Argument { shape, values, whole: None });
    Ok(())
}

fn read_request(input: &mut impl BufRead) -> io::Result<Call> {
    let head = read_fields(input)?;
    let mut call = Call::new(parsed(&head, 1)?);
    call.rng.skip(parsed(&head, 2)?);

    let pairs = read_binary(input, 16 * parsed::<usize>(&head, 3)?)?;
    let number = |bytes: &[u8]| u64::from_le_bytes(as_array(bytes));
    let forced = pairs.chunks_exact(16).map(|pair| (number(&pair[..8]), number(&pair[8..])));
    call.rng.forced = Arc::new(forced.collect());

    for _ in 0..parsed::<usize>(&head, 4)? {
        read_argument(input, &mut call)?;
    }
    Ok(call)
}

/// Gives the type and the text of the reply to a panic that carried this.
fn reply_to_panic(payload: &(dyn Any + Send)) -> (&str, &str) {
    if let Some(stop) = payload.downcast_ref::<Stop>() {
        return (stop.reply_type, &stop.message);
    }
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let plain = payload.downcast_ref::<&str>().copied();
    ("raised", formatted.or(plain).unwrap_or("a panic with no message"))
}

/// Prints a panic's place and message. A report quotes the last line of standard error, which in
/// Rust's own wording would be advice on backtraces.
fn print_panic(info: &PanicHookInfo) {
    if let (("raised", message), Some(place)) = (reply_to_panic(info.payload()), info.location()) {
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            eprint!("{backtrace}");
        }
        eprintln!("panicked at {place}: {message}");
    }
}

/// Keeps the real standard output for the replies, and sends all later printing to standard error.
#[cfg(unix)]
fn take_standard_output() -> io::Result<File> {
    use std::os::fd::AsFd;
    unsafe extern "C" {
        fn dup2(from: i32, to: i32) -> i32;
    }
    let replies = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: Descriptor 1 stays open throughout, and only where it leads is changed.
    if unsafe { dup2(2, 1) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(File::from(replies))
}

#[cfg(windows)]
fn take_standard_output() -> io::Result<File> {
    use std::os::windows::io::{AsHandle, AsRawHandle, RawHandle};
    unsafe extern "system" {
        fn SetStdHandle(which: i32, handle: RawHandle) -> i32;
    }
    const STD_OUTPUT_HANDLE: i32 = -11;
    let replies = io::stdout().as_handle().try_clone_to_owned()?;
    // SAFETY: The handle of standard error stays open for as long as the program runs.
    if unsafe { SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(File::from(replies))
}

/// A program cannot learn its compiler's version. It does know whether this is a debug build, in
/// which an overflow panics where it would otherwise wrap.
fn toolchain() -> String {
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    format!("a {} build for {}", build, env::consts::ARCH)
}

fn answer_all(signature: &str, mut sampler: impl FnMut(&mut Call) -> Values) -> io::Result<()> {
    let mut replies = BufWriter::new(take_standard_output()?);
    writeln!(replies, "workbench-protocol 1\nrust\n{}\n{}", toolchain(), signature)?;
    replies.flush()?;
    loop {
        let mut call = read_request(&mut io::stdin().lock())?;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| sampler(&mut call)));
        let (reply_type, count, bytes) = match &outcome {
            Ok(values) => (values.type_name.as_str(), values.count(), values.bytes.as_slice()),
            Err(payload) => {
                let (reply_type, text) = reply_to_panic(payload.as_ref());
                (reply_type, text.len(), text.as_bytes())
            }
        };
        // What the sampler printed should be seen even if a later call crashes.
        io::stdout().flush()?;
        writeln!(replies, "reply {} {} {}", reply_type, count, call.rng.position())?;
        replies.write_all(bytes)?;
        replies.write_all(b"end\n")?;
        replies.flush()?;
    }
}

/// Answers the validator's requests until it has no more. `sampler` returns a `Vec` or `Values`.
/// `signature` names its arguments, as in "rng, loc=0, scale=1, size".
pub fn serve<V: Into<Values>>(signature: &str, mut sampler: impl FnMut(&mut Call) -> V) {
    panic::set_hook(Box::new(print_panic));
    if let Err(error) = answer_all(signature, |call| sampler(call).into()) {
        // The program ends when its input does.
        assert!(error.kind() == io::ErrorKind::UnexpectedEof, "{}", error);
    }
}
