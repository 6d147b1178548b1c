//! Job objects: sets of processes that every child of a member joins.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::ERROR_MORE_DATA;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_BASIC_PROCESS_ID_LIST, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
    JobObjectBasicAccountingInformation, JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};

use super::process::Process;
use super::{check, is, own};

/// A handle to a job.
pub struct Job(OwnedHandle);

/// What a job's members have used, those that have exited included. Memory is what they have committed.
pub struct Accounts {
    /// Their processor time.
    pub cpu: Duration,
    /// The most memory that any one of them has had.
    pub peak_member_bytes: u64,
    /// The most that they have had together.
    pub peak_total_bytes: u64,
}

impl Job {
    /// An empty job, whose members are killed when its last handle closes.
    ///
    /// It does not let a child break away. Cygwin, and so Git Bash, does that whenever it may.
    pub fn new() -> io::Result<Self> {
        // SAFETY: no pointer is passed, and the handle is new. It is not inheritable.
        let job = Self(unsafe { own(CreateJobObjectW(null(), null())) }?);
        job.kill_on_close(true)?;
        Ok(job)
    }

    /// Sets whether the members are killed when the job's last handle closes.
    pub fn kill_on_close(&self, kill: bool) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // Without the first flag, a member that crashes waits for a click in a dialog box.
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
            | if kill { JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE } else { 0 };
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the structure is the one for this class.
        check(unsafe {
            SetInformationJobObject(self.0.as_raw_handle(), class, (&raw const limits).cast(), size)
        })
    }

    /// What [`kill_on_close`](Self::kill_on_close) has last been told, by any process.
    pub fn is_killed_on_close(&self) -> io::Result<bool> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        self.query(JobObjectExtendedLimitInformation, &mut limits)?;
        Ok(limits.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE != 0)
    }

    /// Makes sure that `process` is a member.
    pub fn include(&self, process: &Process) -> io::Result<()> {
        let (job, process, mut is_member) = (self.0.as_raw_handle(), process.handle.as_raw_handle(), 0);
        // SAFETY: both handles are open, and the result goes to a local.
        check(unsafe { IsProcessInJob(process, job, &raw mut is_member) })?;
        // SAFETY: both handles are open.
        if is_member == 0 { check(unsafe { AssignProcessToJobObject(job, process) }) } else { Ok(()) }
    }

    /// Begins to kill every member. Each gets this exit code.
    pub fn kill(&self, exit_code: u32) -> io::Result<()> {
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(self.0.as_raw_handle(), exit_code) })
    }

    /// The kernel's count of the members.
    pub fn count(&self) -> io::Result<u32> {
        let mut accounts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        self.query(JobObjectBasicAccountingInformation, &mut accounts)?;
        Ok(accounts.ActiveProcesses)
    }

    /// What the members have used so far.
    pub fn accounts(&self) -> io::Result<Accounts> {
        let mut times = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let mut memory = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        self.query(JobObjectBasicAccountingInformation, &mut times)?;
        self.query(JobObjectExtendedLimitInformation, &mut memory)?;
        Ok(Accounts {
            cpu: Duration::from_nanos((times.TotalUserTime + times.TotalKernelTime) as u64 * 100),
            peak_member_bytes: memory.PeakProcessMemoryUsed as u64,
            peak_total_bytes: memory.PeakJobMemoryUsed as u64,
        })
    }

    /// The ids that the members had a moment ago.
    pub fn pids(&self) -> io::Result<Vec<u32>> {
        // The list starts with two 32-bit counts, of which the second says how many ids follow.
        const HEADER: usize =
            std::mem::offset_of!(JOBOBJECT_BASIC_PROCESS_ID_LIST, ProcessIdList) / size_of::<u64>();
        let mut list = vec![0u64; 64];
        loop {
            let result = self.query(JobObjectBasicProcessIdList, list.as_mut_slice());
            let (assigned, listed) = (list[0] as u32, (list[0] >> 32) as u32);
            let is_full = listed as usize == list.len() - HEADER;
            match result {
                Err(error) if !is(&error, ERROR_MORE_DATA) => return Err(error),
                Ok(()) if listed >= assigned || !is_full => {
                    return Ok(list[HEADER..].iter().take(listed as usize).map(|&pid| pid as u32).collect());
                }
                _ => list = vec![0; list.len() * 4],
            }
        }
    }

    /// `T` must hold nothing but integers.
    fn query<T: ?Sized>(&self, class: JOBOBJECTINFOCLASS, into: &mut T) -> io::Result<()> {
        let (size, into) = (size_of_val(into) as u32, std::ptr::from_mut(into).cast());
        // SAFETY: no more than `size` bytes are written, and any bytes are valid for the callers' types.
        check(unsafe { QueryInformationJobObject(self.0.as_raw_handle(), class, into, size, null_mut()) })
    }
}

impl From<OwnedHandle> for Job {
    fn from(handle: OwnedHandle) -> Self {
        Self(handle)
    }
}

impl AsHandle for Job {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}
