//! `CreateProcessW`. The standard library cannot put a process in a job as it is created.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, FILE_TYPE_PIPE, GetFileType};
use windows_sys::Win32::System::Threading::{
    ABOVE_NORMAL_PRIORITY_CLASS, BELOW_NORMAL_PRIORITY_CLASS, CREATE_NO_WINDOW, CREATE_SUSPENDED,
    CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DETACHED_PROCESS, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, HIGH_PRIORITY_CLASS, IDLE_PRIORITY_CLASS,
    InitializeProcThreadAttributeList, NORMAL_PRIORITY_CLASS, PROC_THREAD_ATTRIBUTE_DESKTOP_APP_POLICY,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST, PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
    PROCESS_INFORMATION, ResumeThread, STARTF_USESHOWWINDOW, STARTF_USESTDHANDLES, STARTUPINFOEXW,
    UpdateProcThreadAttribute,
};

use super::job::Job;
use super::process::Process;
use super::pseudo_console::PseudoConsole;
use super::{check, copy, own, wide};

/// `PROCESS_CREATION_DESKTOP_APP_BREAKAWAY_DISABLE_PROCESS_TREE`, which descendants inherit.
static KEEP_PROCESS_TREE: u32 = 2;

/// A process to create.
pub struct Spawn<'a> {
    /// The absolute path of the program. Nothing is searched for.
    pub program: &'a Path,
    /// The whole command line, which the program splits into arguments by itself.
    pub command_line: &'a str,
    /// Sorted `NAME=value` entries, each ended by NUL. Without them, the process gets our own.
    pub environment: Option<&'a str>,
    /// Its working directory.
    pub directory: &'a Path,
    /// Its descriptors, from 0 up. It inherits no other handle.
    pub descriptors: &'a [Option<BorrowedHandle<'a>>],
    /// The job that it belongs to from its first moment.
    pub job: Option<&'a Job>,
    /// The console that it is attached to.
    pub console: Console<'a>,
    /// Hides the first window that a graphical program opens.
    pub hide_window: bool,
    /// Its priority, on the Unix scale from -20 to 19.
    pub nice: Option<i32>,
}

/// The console of a new process.
#[derive(Clone, Copy)]
pub enum Console<'a> {
    /// The one that this process has. If it has none, Windows opens a window.
    Inherited,
    /// A new one, without a window.
    Hidden,
    /// None at all.
    None,
    /// This one, which also becomes its stdin, stdout and stderr.
    Pseudo(&'a PseudoConsole),
}

/// A process that has not run an instruction yet.
pub struct Suspended {
    /// The process.
    pub process: Process,
    thread: OwnedHandle,
}

impl Suspended {
    /// Lets it run.
    pub fn resume(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        check((unsafe { ResumeThread(self.thread.as_raw_handle()) } != u32::MAX).into())
    }
}

impl Spawn<'_> {
    /// Creates the process. This blocks for as long as the file system takes to open the program.
    pub fn create(&self) -> io::Result<Suspended> {
        let (program, directory) = (wide(self.program)?, wide(self.directory)?);
        let mut command_line = wide(self.command_line)?;
        // One more NUL ends the block, and an empty block needs two.
        let environment =
            self.environment.map(|entries| entries.encode_utf16().chain([0, 0]).collect::<Vec<_>>());

        // These copies exist only during this call. Until it returns, a child that another thread
        // creates without a list of handles, as most versions of libuv do, inherits them too.
        let inheritable = |handle: &BorrowedHandle<'_>| copy(handle.as_raw_handle(), true);
        let copies = self.descriptors.iter().map(|handle| handle.as_ref().map(inheritable).transpose());
        let copies = copies.collect::<io::Result<Vec<_>>>()?;
        let inherited: Vec<HANDLE> = copies.iter().flatten().map(AsRawHandle::as_raw_handle).collect();
        let jobs: Vec<HANDLE> = self.job.iter().map(|job| job.as_handle().as_raw_handle()).collect();
        let mut table = descriptor_table(&copies);

        let mut attributes = Attributes::new()?;
        // SAFETY: each value is of the kind that its attribute takes, and outlives `attributes`.
        unsafe {
            attributes.add(
                PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                inherited.as_ptr().cast(),
                size_of_val(&*inherited),
            )?;
            attributes.add(PROC_THREAD_ATTRIBUTE_JOB_LIST, jobs.as_ptr().cast(), size_of_val(&*jobs))?;
            // The children of a program from the Store would otherwise be started outside every job.
            // Where the attribute is unknown, as before Windows 10 1703, there are no such programs.
            if self.job.is_some() {
                let policy = (&raw const KEEP_PROCESS_TREE).cast();
                let _ = attributes.add(PROC_THREAD_ATTRIBUTE_DESKTOP_APP_POLICY, policy, size_of::<u32>());
            }
            if let Console::Pseudo(console) = self.console {
                attributes.add(
                    PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
                    console.handle as _,
                    size_of::<HANDLE>(),
                )?;
            }
        }

        let mut startup = STARTUPINFOEXW { lpAttributeList: attributes.as_ptr(), ..Default::default() };
        let info = &mut startup.StartupInfo;
        info.cb = size_of::<STARTUPINFOEXW>() as u32;
        // The standard handles are always named. Otherwise a process on a pseudo-console gets ours,
        // if they are redirected. The window's state is left at zero, which means hidden.
        info.dwFlags = STARTF_USESTDHANDLES | if self.hide_window { STARTF_USESHOWWINDOW } else { 0 };
        let standard =
            |fd: usize| copies.get(fd).and_then(Option::as_ref).map_or(null_mut(), |it| it.as_raw_handle());
        (info.hStdInput, info.hStdOutput, info.hStdError) = (standard(0), standard(1), standard(2));
        if !inherited.is_empty() {
            info.cbReserved2 = u16::try_from(table.len()).map_err(io::Error::other)?;
            info.lpReserved2 = table.as_mut_ptr();
        }

        let mut created = PROCESS_INFORMATION::default();
        // SAFETY: the strings end with NUL, all that the pointers lead to outlives the call, and
        // after a success the two handles are ours.
        unsafe {
            check(CreateProcessW(
                program.as_ptr(),
                command_line.as_mut_ptr(),
                null(),
                null(),
                (!inherited.is_empty()).into(),
                self.flags(),
                environment.as_ref().map_or(null(), |block| block.as_ptr().cast()),
                directory.as_ptr(),
                (&raw const startup).cast(),
                &raw mut created,
            ))?;
            let process = Process { handle: own(created.hProcess)?, pid: created.dwProcessId };
            Ok(Suspended { process, thread: own(created.hThread)? })
        }
    }

    fn flags(&self) -> u32 {
        let console = match self.console {
            Console::Hidden => CREATE_NO_WINDOW,
            Console::None => DETACHED_PROCESS,
            Console::Inherited | Console::Pseudo(_) => 0,
        };
        // The ranges of Node's `os.setPriority`, except that no value asks for real time.
        let priority = match self.nice {
            None => 0,
            Some(..-7) => HIGH_PRIORITY_CLASS,
            Some(-7..0) => ABOVE_NORMAL_PRIORITY_CLASS,
            Some(0..10) => NORMAL_PRIORITY_CLASS,
            Some(10..19) => BELOW_NORMAL_PRIORITY_CLASS,
            Some(19..) => IDLE_PRIORITY_CLASS,
        };
        CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT | console | priority
    }
}

/// The table from which a C runtime learns its descriptors: a count, a byte of flags for each
/// descriptor, and then each one's handle. Nothing else gives a process a descriptor above 2.
fn descriptor_table(handles: &[Option<OwnedHandle>]) -> Vec<u8> {
    const OPEN: u8 = 0x01;
    const PIPE: u8 = 0x08;
    const DEVICE: u8 = 0x40;
    let handles = handles.iter().map(|handle| handle.as_ref().map(AsRawHandle::as_raw_handle));
    // SAFETY: the handle is open.
    let flags = handles.clone().map(|handle| match handle.map(|handle| unsafe { GetFileType(handle) }) {
        None => 0,
        Some(FILE_TYPE_DISK) => OPEN,
        Some(FILE_TYPE_PIPE) => OPEN | PIPE,
        Some(_) => OPEN | DEVICE,
    });
    let values =
        handles.clone().flat_map(|handle| (handle.unwrap_or(INVALID_HANDLE_VALUE) as usize).to_ne_bytes());
    (handles.len() as u32).to_ne_bytes().into_iter().chain(flags).chain(values).collect()
}

/// The handles that this process's parent gave it, by descriptor, as `Spawn::descriptors` does.
pub fn inherited_descriptors() -> Vec<Option<OwnedHandle>> {
    let mut startup = Default::default();
    // SAFETY: the result goes to a local, and Windows keeps the table for the life of the process.
    let table = unsafe {
        windows_sys::Win32::System::Threading::GetStartupInfoW(&raw mut startup);
        if startup.lpReserved2.is_null() {
            return Vec::new();
        }
        std::slice::from_raw_parts(startup.lpReserved2, startup.cbReserved2.into())
    };
    let Some((count, rest)) = table.split_first_chunk() else { return Vec::new() };
    let (values, _) = rest.get(u32::from_ne_bytes(*count) as usize..).unwrap_or_default().as_chunks();
    values.iter().map(|value| copy(usize::from_ne_bytes(*value) as HANDLE, false).ok()).collect()
}

/// A list of attributes for `CreateProcessW`, in memory that is aligned for pointers.
struct Attributes(Vec<usize>);

impl Attributes {
    const CAPACITY: u32 = 4;

    fn new() -> io::Result<Self> {
        let mut size = 0;
        // SAFETY: without a list, the call only fails and gives the size that one needs.
        unsafe { InitializeProcThreadAttributeList(null_mut(), Self::CAPACITY, 0, &raw mut size) };
        let mut list = vec![0; size.div_ceil(size_of::<usize>())];
        // SAFETY: the list has that size.
        check(unsafe {
            InitializeProcThreadAttributeList(list.as_mut_ptr().cast(), Self::CAPACITY, 0, &raw mut size)
        })?;
        Ok(Self(list))
    }

    fn as_ptr(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }

    /// Adds an attribute, unless its value is empty.
    ///
    /// # Safety
    ///
    /// `value` is what the attribute takes, and stays valid for as long as the list is used.
    unsafe fn add(&mut self, attribute: u32, value: *const c_void, size: usize) -> io::Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the list is initialised, and the caller has promised the rest.
        check(unsafe {
            UpdateProcThreadAttribute(self.as_ptr(), 0, attribute as usize, value, size, null_mut(), null())
        })
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: the list is initialised.
        unsafe { DeleteProcThreadAttributeList(self.as_ptr()) };
    }
}
