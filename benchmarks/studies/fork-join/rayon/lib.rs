//! rayon, behind ../split.h. Pointers travel as `usize`: the study gives each part data of its own.

use rayon::prelude::*;
use std::ops::Range;
use std::os::raw::{c_int, c_uint};

type PartFn = extern "C" fn(usize, usize) -> c_int;
type RangeFn = extern "C" fn(usize, usize, usize, usize) -> c_int;

/// A caller outside rayon's pool sleeps, so every thread is a worker.
#[no_mangle]
pub extern "C" fn split_start(threads: c_uint) {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads as usize);
    builder.build_global().expect("rayon cannot start its threads");
}

fn fib(n: i64) -> i64 {
    if n < 2 {
        return n;
    }
    let (left, right) = rayon::join(|| fib(n - 1), || fib(n - 2));
    left + right
}

#[no_mangle]
pub extern "C" fn split_fib(n: i64) -> i64 {
    fib(n)
}

fn halve(range: Range<usize>) -> (Range<usize>, Option<Range<usize>>) {
    if range.len() < 2 {
        return (range, None);
    }
    let middle = range.start + range.len() / 2;
    (range.start..middle, Some(middle..range.end))
}

/// Even work is halved only as far as rayon asks. Uneven work is stolen index by index, which balances better.
#[no_mangle]
pub extern "C" fn split_loop(count: usize, even: bool, body: RangeFn, arg: usize) {
    let run = |range: Range<usize>| {
        body(0, arg, range.start, range.end);
    };
    if even {
        rayon::iter::split(0..count, halve).for_each(run);
    } else {
        (0..count).into_par_iter().with_max_len(1).for_each(|i| run(i..i + 1));
    }
}

#[no_mangle]
pub extern "C" fn split_enter(part: PartFn, arg: usize) {
    rayon::scope(|_| part(0, arg));
}

#[no_mangle]
pub extern "C" fn split_join(ctx: usize, part: PartFn, left: usize, right: usize) {
    rayon::join(|| part(ctx, left), || part(ctx, right));
}
