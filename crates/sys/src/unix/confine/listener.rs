//! A seccomp listener: the descriptor on which one process hears the calls of others, and answers them.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::libc::{self, c_long};
use rustix::io::{Errno, Result};
use spawnkeep_protocol::warden::Instruction;

/// A call that is waiting for its answer.
#[derive(Debug, Clone, Copy)]
pub struct Notice {
    /// The kernel's number for this one call.
    pub call: u64,
    /// The thread that has made it.
    pub thread: i32,
    /// The system call.
    pub number: c_long,
    /// Its arguments, as they are in the registers.
    pub arguments: [u64; 6],
}

/// How a call wants a file described.
#[derive(Debug, Clone, Copy)]
pub enum StatusForm {
    /// As `stat` does.
    Plain,
    /// As `statx` does.
    Extended,
}

/// The answering side.
pub struct Listener(OwnedFd);

/// Puts the calling thread, and all that it starts, under a filter. It gives `EBUSY` if there is a listener already.
pub fn install(filter: &[Instruction]) -> Result<OwnedFd> {
    let mut code: Vec<_> =
        filter.iter().map(|&(code, jt, jf, k)| libc::sock_filter { code, jt, jf, k }).collect();
    let program =
        libc::sock_fprog { len: code.len().try_into().map_err(|_| Errno::INVAL)?, filter: code.as_mut_ptr() };
    // A signal would otherwise restart a call that has been carried out already.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the kernel only reads the program, which outlives the call.
    let fd = checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })?;
    // SAFETY: it is a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

impl Listener {
    /// Takes the descriptor that [`install`] gave.
    pub fn new(fd: OwnedFd) -> Self {
        const WAKE_ON_SAME_PROCESSOR: libc::c_ulong = 1;
        // From Linux 6.6 this makes a call several times cheaper. Before that it fails, and does no harm.
        // SAFETY: the request takes its flags by value.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, WAKE_ON_SAME_PROCESSOR) };
        Self(fd)
    }

    /// Waits for the next call. `ENOENT` means that its caller has gone.
    pub fn receive(&self) -> Result<Notice> {
        // SAFETY: it holds only integers, and the kernel insists on zeros.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills one `seccomp_notif`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice) }?;
        let libc::seccomp_notif { id, pid, data, .. } = notice;
        Ok(Notice { call: id, thread: pid as i32, number: data.nr.into(), arguments: data.args })
    }

    /// Whether the caller is still waiting for this answer.
    pub fn is_waiting(&self, mut call: u64) -> bool {
        // SAFETY: this request reads one `u64`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut call) }.is_ok()
    }

    /// Ends a call with this result. It does nothing if the caller has gone.
    pub fn answer(&self, call: u64, result: Result<i32>) {
        let (val, error) = result.map_or_else(|errno| (0, -errno.raw_os_error()), |value| (value.into(), 0));
        self.respond(libc::seccomp_notif_resp { id: call, val, error, flags: 0 });
    }

    /// Lets the kernel make the call, with whatever its arguments point to by then.
    pub fn leave_to_kernel(&self, call: u64) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        self.respond(libc::seccomp_notif_resp { id: call, val: 0, error: 0, flags });
    }

    fn respond(&self, mut response: libc::seccomp_notif_resp) {
        // SAFETY: this request reads one `seccomp_notif_resp`.
        let _ = unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    /// Gives the caller a descriptor for `file`, in place of `number` or else under a new one.
    pub fn add(
        &self,
        call: u64,
        file: impl AsFd,
        number: Option<RawFd>,
        closes_on_exec: bool,
    ) -> Result<RawFd> {
        let flags = if number.is_some() { libc::SECCOMP_ADDFD_FLAG_SETFD } else { 0 };
        self.add_with(call, file.as_fd(), flags as u32, number.unwrap_or(0), closes_on_exec)
    }

    /// Ends a call with a new descriptor for `file`. After an error the call is still waiting.
    pub fn answer_with(&self, call: u64, file: impl AsFd, closes_on_exec: bool) -> Result<()> {
        self.add_with(call, file.as_fd(), libc::SECCOMP_ADDFD_FLAG_SEND as u32, 0, closes_on_exec).map(drop)
    }

    fn add_with(
        &self,
        id: u64,
        file: BorrowedFd<'_>,
        flags: u32,
        number: RawFd,
        closes_on_exec: bool,
    ) -> Result<RawFd> {
        let newfd_flags = if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
        let (srcfd, newfd) = (file.as_raw_fd() as u32, number as u32);
        let mut request = libc::seccomp_notif_addfd { id, flags, srcfd, newfd, newfd_flags };
        // SAFETY: this request reads one `seccomp_notif_addfd`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    /// # Safety
    ///
    /// `request` must take a pointer to one `T`.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32> {
        // SAFETY: the caller vouches for the type, and the value outlives the call.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) }.into())
    }
}

/// Becomes readable when a call is waiting, and hangs up when no process is left under the filter.
impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// `bind`, with an address of any family as the kernel takes it.
pub fn bind(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel only copies that many bytes.
    checked(
        unsafe { libc::bind(socket.as_fd().as_raw_fd(), address.as_ptr().cast(), address.len() as _) }.into(),
    )
    .map(drop)
}

/// `connect`, with an address of any family as the kernel takes it.
pub fn connect(socket: impl AsFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel only copies that many bytes.
    checked(
        unsafe { libc::connect(socket.as_fd().as_raw_fd(), address.as_ptr().cast(), address.len() as _) }
            .into(),
    )
    .map(drop)
}

/// Describes a file, in the bytes that the kernel would give.
pub fn status(file: impl AsFd, form: StatusForm) -> Result<Vec<u8>> {
    let mut bytes = vec![0; 256];
    let (fd, buffer, all) =
        (file.as_fd().as_raw_fd(), bytes.as_mut_ptr(), rustix::fs::StatxFlags::ALL.bits());
    // SAFETY: `statx` fills 256 bytes, and `fstat` fewer.
    checked(unsafe {
        match form {
            StatusForm::Plain => libc::syscall(libc::SYS_fstat, fd, buffer),
            StatusForm::Extended => {
                libc::syscall(libc::SYS_statx, fd, c"".as_ptr(), libc::AT_EMPTY_PATH, all, buffer)
            }
        }
    })?;
    if let StatusForm::Plain = form {
        bytes.truncate(size_of::<libc::stat>());
    }
    Ok(bytes)
}

fn checked(result: c_long) -> Result<i32> {
    if result < 0 { Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())) } else { Ok(result as i32) }
}
