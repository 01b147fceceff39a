//! A pool on a bounded crossbeam channel. It is linked with the C harness, whose calls cost Rust nothing.

use crossbeam_channel::{bounded, Sender};
use std::os::raw::{c_char, c_uint};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::thread::{spawn, JoinHandle};

type Task = (unsafe extern "C" fn(usize), usize);

struct Pool {
    sender: Sender<Task>,
    workers: Vec<JoinHandle<()>>,
}

// Relaxed is enough: it is set before the harness starts its submitters and taken after it joins them.
static POOL: AtomicPtr<Pool> = AtomicPtr::new(null_mut());

extern "C" {
    fn bench_job(arg: usize);
}

#[no_mangle]
pub extern "C" fn contender_start(workers: c_uint, capacity: usize, _variant: *const c_char) {
    let (sender, receiver) = bounded::<Task>(capacity);
    let workers = (0..workers)
        .map(|_| {
            let receiver = receiver.clone();
            // SAFETY: the only function ever sent is bench_job, which any thread may call.
            spawn(move || receiver.iter().for_each(|(job, arg)| unsafe { job(arg) }))
        })
        .collect();
    POOL.store(Box::into_raw(Box::new(Pool { sender, workers })), Relaxed);
}

/// # Safety
/// Call it only between `contender_start` and `contender_stop`.
#[no_mangle]
pub unsafe extern "C" fn contender_submit(arg: usize) {
    let pool = &*POOL.load(Relaxed);
    pool.sender.send((bench_job, arg)).expect("no worker left");
}

/// # Safety
/// Call it once, after the last `contender_submit` has returned.
#[no_mangle]
pub unsafe extern "C" fn contender_stop() {
    let Pool { sender, workers } = *Box::from_raw(POOL.swap(null_mut(), Relaxed));
    drop(sender);
    for worker in workers {
        worker.join().expect("a worker panicked");
    }
}
