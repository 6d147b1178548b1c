//! Reads and writes our end of a pipe without blocking.
//!
//! tokio's named pipes read ahead into a buffer of their own, so they cannot say whether all that a
//! process wrote before it exited has been read. Here the bytes stay in the pipe until they are asked for.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_IO_INCOMPLETE, ERROR_IO_PENDING, ERROR_PIPE_NOT_CONNECTED, HANDLE,
    INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::Storage::FileSystem::{ReadFile, WriteFile};
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::Threading::{
    CreateEventW, INFINITE, RegisterWaitForSingleObject, UnregisterWaitEx, WT_EXECUTEINWAITTHREAD,
};

use super::wait::Event;
use super::{check, is, own};

/// The reading end of a pipe. Nothing else may read the pipe meanwhile.
pub struct PipeReader {
    /// A read of no bytes, which ends when there are some.
    readiness: Operation,
    /// For the reads that take them, which never have to wait.
    event: OwnedHandle,
}

impl PipeReader {
    /// Takes a handle that was opened for overlapped calls.
    pub fn new(pipe: OwnedHandle) -> io::Result<Self> {
        // SAFETY: no pointer is passed, and the handle is new.
        let event = unsafe { own(CreateEventW(null(), 1, 0, null())) }?;
        Ok(Self { readiness: Operation::new(pipe)?, event })
    }

    /// Appends up to `limit` of the bytes that are in the pipe now, and says how many. Zero is the end.
    pub fn try_read(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Poll<io::Result<usize>> {
        match self.read_available(buffer, limit) {
            Ok(0) => Poll::Pending,
            Err(error) if is(&error, ERROR_BROKEN_PIPE) || is(&error, ERROR_PIPE_NOT_CONNECTED) => {
                Poll::Ready(Ok(0))
            }
            result => Poll::Ready(result),
        }
    }

    /// Like `try_read`, but it wakes the task when there is more.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        let mut failure = None;
        loop {
            if let Poll::Ready(result) = self.try_read(buffer, limit) {
                return Poll::Ready(result);
            }
            // The end of the pipe fails the wait too, but that has been recognised above.
            if let Some(error) = failure {
                return Poll::Ready(Err(error));
            }
            let started = if self.readiness.is_pending { Ok(()) } else { self.readiness.start(None) };
            failure = match started {
                Ok(()) => ready!(self.readiness.poll(cx)).err(),
                Err(error) => Some(error),
            };
        }
    }

    fn read_available(&mut self, buffer: &mut Vec<u8>, limit: usize) -> io::Result<usize> {
        let (pipe, mut available, mut count) = (self.readiness.pipe.as_raw_handle(), 0, 0);
        // SAFETY: the handle is open, and the one result that is asked for goes to a local.
        check(unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &raw mut available, null_mut()) })?;
        let wanted = limit.min(available as usize);
        if wanted == 0 {
            return Ok(0);
        }
        buffer.reserve(wanted);
        let mut overlapped = OVERLAPPED { hEvent: self.event.as_raw_handle(), ..Default::default() };
        // SAFETY: the buffer has room for `wanted` more bytes, of which the read fills `count`. It
        // has finished with the buffer and with `overlapped` when the second call returns.
        unsafe {
            let room = buffer.spare_capacity_mut().as_mut_ptr().cast();
            accept_pending(ReadFile(pipe, room, wanted as u32, null_mut(), &raw mut overlapped))?;
            check(GetOverlappedResult(pipe, &raw const overlapped, &raw mut count, 1))?;
            buffer.set_len(buffer.len() + count as usize);
        }
        Ok(count as usize)
    }
}

/// The writing end of a pipe. Dropping it cancels a write that has not finished.
pub struct PipeWriter(Operation);

impl PipeWriter {
    /// Takes a handle that was opened for overlapped calls.
    pub fn new(pipe: OwnedHandle) -> io::Result<Self> {
        Operation::new(pipe).map(Self)
    }

    /// Begins to write all of `bytes`. It fails unless `poll_flush` has seen the last write finish.
    pub fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        self.0.start(Some(bytes))
    }

    /// Waits until the last write is in the pipe.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll(cx)
    }
}

/// One overlapped call at a time, whose end wakes a task from a thread of Windows' own pool.
struct Operation {
    pipe: OwnedHandle,
    is_pending: bool,
    /// The kernel uses these two until the call ends, so neither may move or be freed before then.
    overlapped: Box<UnsafeCell<OVERLAPPED>>,
    bytes: Vec<u8>,
    event: Event,
    /// The pool's watch on `event`, and the task that it wakes.
    registration: HANDLE,
    waker: Arc<Mutex<Option<Waker>>>,
}

// SAFETY: the raw pointers are handles, which any thread may use.
unsafe impl Send for Operation {}

impl Operation {
    fn new(pipe: OwnedHandle) -> io::Result<Self> {
        unsafe extern "system" fn wake(context: *mut c_void, _timed_out: bool) {
            // SAFETY: this is `waker`, which `drop` keeps until no callback can run.
            let waker = unsafe { &*context.cast::<Mutex<Option<Waker>>>() };
            let waker = waker.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(waker) = waker {
                waker.wake();
            }
        }
        let (event, waker, mut registration) = (Event::new()?, Arc::<Mutex<_>>::default(), null_mut());
        let (watched, context) = (event.as_handle().as_raw_handle(), Arc::as_ptr(&waker).cast());
        // SAFETY: `drop` removes the watch before the event and the context go.
        check(unsafe {
            RegisterWaitForSingleObject(
                &raw mut registration,
                watched,
                Some(wake),
                context,
                INFINITE,
                WT_EXECUTEINWAITTHREAD,
            )
        })?;
        Ok(Self {
            pipe,
            is_pending: false,
            overlapped: Box::default(),
            bytes: Vec::new(),
            event,
            registration,
            waker,
        })
    }

    /// Begins a write of `bytes`, or without any, an empty read.
    fn start(&mut self, bytes: Option<Vec<u8>>) -> io::Result<()> {
        if self.is_pending {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        let is_write = bytes.is_some();
        self.bytes = bytes.unwrap_or_default();
        let length = u32::try_from(self.bytes.len()).map_err(io::Error::other)?;
        *self.overlapped.get_mut() =
            OVERLAPPED { hEvent: self.event.as_handle().as_raw_handle(), ..Default::default() };
        let (pipe, bytes, overlapped) =
            (self.pipe.as_raw_handle(), self.bytes.as_mut_ptr(), self.overlapped.get());
        // SAFETY: while `is_pending` is set, the bytes and `overlapped` are left alone.
        accept_pending(unsafe {
            if is_write {
                WriteFile(pipe, bytes, length, null_mut(), overlapped)
            } else {
                ReadFile(pipe, bytes, 0, null_mut(), overlapped)
            }
        })?;
        self.is_pending = true;
        Ok(())
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_pending {
            return Poll::Ready(Ok(()));
        }
        // The waker comes first, so that an end just after the question is not missed.
        *self.waker.lock().unwrap_or_else(PoisonError::into_inner) = Some(cx.waker().clone());
        match self.outcome(false) {
            Err(error) if is(&error, ERROR_IO_INCOMPLETE) => Poll::Pending,
            result => {
                (self.is_pending, self.bytes) = (false, Vec::new());
                Poll::Ready(result)
            }
        }
    }

    fn outcome(&self, wait: bool) -> io::Result<()> {
        let mut count = 0;
        // SAFETY: `overlapped` belongs to the last call on this pipe, and the count goes to a local.
        check(unsafe {
            GetOverlappedResult(self.pipe.as_raw_handle(), self.overlapped.get(), &raw mut count, wait.into())
        })
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        // The watch goes first, since it would take the event from the wait below.
        // SAFETY: the watch is ours, and with this argument the call waits for a running callback.
        unsafe { UnregisterWaitEx(self.registration, INVALID_HANDLE_VALUE) };
        if self.is_pending {
            // SAFETY: the handle is open, and `overlapped` names our own call.
            unsafe { CancelIoEx(self.pipe.as_raw_handle(), self.overlapped.get()) };
            let _ = self.outcome(true);
        }
    }
}

/// The result of starting an overlapped call, which may finish later.
fn accept_pending(result: i32) -> io::Result<()> {
    check(result).or_else(|error| if is(&error, ERROR_IO_PENDING) { Ok(()) } else { Err(error) })
}
