//! A pool on a bounded crossbeam channel. It is linked with the C harness, whose calls cost Rust nothing.

use crossbeam_channel::{bounded, Receiver, Sender};
use std::ffi::CStr;
use std::hint::spin_loop;
use std::os::raw::{c_char, c_uint};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::thread::{spawn, JoinHandle};
use std::time::{Duration, Instant};

/// How long the variant "pause" keeps off an empty or full channel before it makes the blocking call. The other
/// side gets ahead meanwhile, so the two stop sharing cache lines.
const PAUSE: Duration = Duration::from_micros(4);

type Task = (unsafe extern "C" fn(usize), usize);

struct Pool {
    sender: Sender<Task>,
    workers: Vec<JoinHandle<()>>,
    pauses: bool,
}

// Relaxed is enough: it is set before the harness starts its submitters and taken after it joins them.
static POOL: AtomicPtr<Pool> = AtomicPtr::new(null_mut());

extern "C" {
    fn bench_job(arg: usize);
}

fn pause() {
    let start = Instant::now();
    while start.elapsed() < PAUSE {
        spin_loop();
    }
}

fn receive(receiver: &Receiver<Task>, pauses: bool) -> Option<Task> {
    if pauses {
        if let Ok(task) = receiver.try_recv() {
            return Some(task);
        }
        pause();
    }
    receiver.recv().ok()
}

/// # Safety
/// `variant` must be a C string.
#[no_mangle]
pub unsafe extern "C" fn contender_start(workers: c_uint, capacity: usize, variant: *const c_char) {
    let pauses = CStr::from_ptr(variant).to_bytes() == b"pause";
    let (sender, receiver) = bounded::<Task>(capacity);
    let workers = (0..workers)
        .map(|_| {
            let receiver = receiver.clone();
            spawn(move || {
                while let Some((job, arg)) = receive(&receiver, pauses) {
                    job(arg); // always bench_job, which any thread may call
                }
            })
        })
        .collect();
    POOL.store(Box::into_raw(Box::new(Pool { sender, workers, pauses })), Relaxed);
}

/// # Safety
/// Call it only between `contender_start` and `contender_stop`.
#[no_mangle]
pub unsafe extern "C" fn contender_submit(arg: usize) {
    let pool = &*POOL.load(Relaxed);
    if pool.pauses {
        if pool.sender.try_send((bench_job, arg)).is_ok() {
            return;
        }
        pause();
    }
    pool.sender.send((bench_job, arg)).expect("no worker left");
}

/// # Safety
/// Call it once, after the last `contender_submit` has returned.
#[no_mangle]
pub unsafe extern "C" fn contender_stop() {
    let Pool { sender, workers, .. } = *Box::from_raw(POOL.swap(null_mut(), Relaxed));
    drop(sender);
    for worker in workers {
        worker.join().expect("a worker panicked");
    }
}
