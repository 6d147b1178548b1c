//! A model of XNU's processes, with the habits that have misled this crate:
//!
//! - a process that has begun to exit is in the table, but its session and group cannot be asked for;
//! - the environment of Apple's programs is hidden;
//! - before macOS 15.4 no original parent is recorded, and an orphan's exec makes launchd its parent;
//! - all sockets look alike;
//! - ids are reused, here far sooner than on a real machine.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;

use std::time::Duration;

use nix::sys::signal::Signal;
use spawnkeep_sys::table::{Entry, Lineage, State};
use spawnkeep_sys::usage::Usage;
use spawnkeep_sys::{Errno, Pid, xnu};

use super::Kernel;
use crate::walk::tests::entry;

pub const LAUNCHD: i32 = 1;
/// The user's shell, which leads the host's session.
pub const SHELL: i32 = 2;
pub const HOST: i32 = 3;
pub const KEEPER: i32 = 4;
/// A server such as tmux, in a session of its own.
pub const SERVICE: i32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Running,
    Exiting,
    Zombie,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum File {
    Pipe(u8),
    Socket,
    Null,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub life: Life,
    /// The truth, which the code under test has to work out.
    pub is_member: bool,
    pub environment: Vec<u8>,
    pub is_apples: bool,
    /// Its descriptors, from 0 up.
    pub files: Vec<File>,
    pub usage: Usage,
    pub born: u64,
    lineage: Lineage,
}

/// Something that happens while the code under test is between two calls.
pub type Interruption = Box<dyn FnOnce(&Xnu)>;

#[derive(Default)]
pub struct Xnu {
    pub processes: RefCell<BTreeMap<i32, Process>>,
    /// Every process that a signal has reached, as it was then.
    pub signalled: RefCell<Vec<(i32, Process)>>,
    /// One of these runs before each call.
    pub interruptions: RefCell<VecDeque<Interruption>>,
    /// Ids that are not to be reused yet.
    pub resting_ids: RefCell<BTreeSet<i32>>,
    records_original_parent: bool,
    /// The source of times, serial numbers and versions.
    clock: Cell<u64>,
}

impl Xnu {
    /// A machine on which the keeper waits for a command.
    pub fn new(records_original_parent: bool) -> Self {
        let xnu = Self { records_original_parent, ..Self::default() };
        let launchd = Process {
            parent: 0,
            group: LAUNCHD,
            session: LAUNCHD,
            life: Life::Running,
            is_member: false,
            environment: Vec::new(),
            is_apples: true,
            files: vec![File::Null; 3],
            usage: Usage::default(),
            born: 0,
            lineage: Lineage { serial: 0, parent_serial: u64::MAX, version: 0, parent_version: None },
        };
        xnu.processes.borrow_mut().insert(LAUNCHD, launchd);
        let forked = [LAUNCHD, SHELL, HOST, LAUNCHD].map(|parent| xnu.fork(parent));
        assert_eq!(forked, [SHELL, HOST, KEEPER, SERVICE]);
        for pid in [SHELL, HOST, KEEPER] {
            xnu.change(pid, |process| (process.session, process.group) = (SHELL, pid));
        }
        xnu.new_session(SERVICE);
        xnu
    }

    pub fn get(&self, pid: i32) -> Option<Process> {
        self.processes.borrow().get(&pid).cloned()
    }

    pub fn change(&self, pid: i32, change: impl FnOnce(&mut Process)) {
        change(self.processes.borrow_mut().get_mut(&pid).unwrap());
    }

    pub fn ids(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<i32> {
        self.processes.borrow().iter().filter(|(_, it)| is_wanted(it)).map(|(&pid, _)| pid).collect()
    }

    /// The child gets the lowest id that no process, group or session has.
    pub fn fork(&self, parent: i32) -> i32 {
        let is_free = |&id: &i32| {
            self.get(id).is_none()
                && self.ids(|it| it.group == id || it.session == id).is_empty()
                && !self.resting_ids.borrow().contains(&id)
        };
        let (pid, from, now) = ((2..).find(is_free).unwrap(), self.get(parent).unwrap(), self.tick());
        let lineage = Lineage {
            serial: now,
            parent_serial: from.lineage.serial,
            version: now as u32,
            parent_version: self.records_original_parent.then_some(from.lineage.version),
        };
        let child = Process { parent, born: now, lineage, usage: Usage::default(), ..from };
        self.processes.borrow_mut().insert(pid, child);
        pid
    }

    pub fn exec(&self, pid: i32, is_apples: bool) {
        let (parent, now) = (self.get(self.get(pid).unwrap().parent).unwrap(), self.tick());
        self.change(pid, |process| {
            process.is_apples = is_apples;
            process.lineage.version = now as u32;
            process.lineage.parent_serial = parent.lineage.serial;
        });
    }

    /// As `setsid`, which is refused to the leader of a group.
    pub fn new_session(&self, pid: i32) {
        if self.ids(|it| it.group == pid).is_empty() {
            self.change(pid, |process| (process.session, process.group) = (pid, pid));
        }
    }

    /// Takes a process to the next stage of its end: from running to exiting, to a zombie, to nothing.
    pub fn decay(&self, pid: i32) {
        let process = self.get(pid).unwrap();
        match process.life {
            Life::Running => self.change(pid, |process| process.life = Life::Exiting),
            Life::Exiting => {
                self.change(pid, |process| process.life = Life::Zombie);
                for child in self.ids(|it| it.parent == pid) {
                    self.change(child, |child| child.parent = LAUNCHD);
                }
            }
            Life::Zombie => {
                let used = process.usage.cpu + process.usage.children_cpu;
                self.change(process.parent, |parent| parent.usage.children_cpu += used);
                self.processes.borrow_mut().remove(&pid);
                self.resting_ids.borrow_mut().extend([pid, process.group, process.session]);
            }
        }
    }

    pub fn run(&self, pid: i32, ms: u64) {
        self.change(pid, |process| process.usage.cpu += Duration::from_millis(ms));
    }

    fn tick(&self) -> u64 {
        self.clock.update(|time| time + 1);
        self.clock.get()
    }

    fn begin_call(&self) {
        let next = self.interruptions.borrow_mut().pop_front();
        if let Some(interruption) = next {
            interruption(self);
        }
    }

    /// Most calls find only a process that has not begun to exit.
    fn find(&self, pid: Pid) -> Option<Process> {
        self.begin_call();
        self.get(pid.as_raw()).filter(|process| process.life == Life::Running)
    }

    fn describe(&self, pid: i32) -> Option<Entry> {
        let process = self.get(pid)?;
        Some(Entry {
            group: Pid::from_raw(process.group),
            session: (process.life == Life::Running).then_some(Pid::from_raw(process.session)),
            state: if process.life == Life::Zombie { State::Dead } else { State::Running },
            ..entry(pid, process.parent, 0, process.born)
        })
    }

    fn deliver(&self, targets: &[i32]) -> io::Result<()> {
        self.signalled.borrow_mut().extend(targets.iter().filter_map(|&pid| Some((pid, self.get(pid)?))));
        if targets.is_empty() { Err(Errno::ESRCH.into()) } else { Ok(()) }
    }
}

impl Kernel for &Xnu {
    fn this(self) -> Pid {
        Pid::from_raw(KEEPER)
    }

    fn now(self) -> u64 {
        self.tick()
    }

    fn all(self) -> io::Result<Vec<Entry>> {
        self.begin_call();
        let records: Vec<Entry> =
            self.ids(|_| true).into_iter().filter_map(|pid| self.describe(pid)).collect();
        // Each session takes a call of its own, after the table has been copied.
        Ok(records.into_iter().map(|entry| Entry { session: self.session_of(entry.pid), ..entry }).collect())
    }

    fn refresh(self, entry: &Entry) -> io::Result<Option<Entry>> {
        self.begin_call();
        Ok(self.describe(entry.pid.as_raw()).filter(|now| now.born == entry.born))
    }

    fn session_of(self, pid: Pid) -> Option<Pid> {
        self.find(pid).map(|process| Pid::from_raw(process.session))
    }

    fn group_of(self, pid: Pid) -> Option<Pid> {
        self.find(pid).map(|process| Pid::from_raw(process.group))
    }

    fn lineage(self, pid: Pid) -> Option<Lineage> {
        self.begin_call();
        self.get(pid.as_raw()).filter(|process| process.life != Life::Exiting).map(|process| process.lineage)
    }

    fn environment(self, pid: Pid) -> io::Result<Vec<u8>> {
        Ok(self.find(pid).filter(|it| !it.is_apples).map(|it| it.environment).unwrap_or_default())
    }

    fn file_identity(self, pid: Pid, fd: i32) -> io::Result<Option<Vec<u8>>> {
        let file = self.find(pid).map(|process| process.files[fd as usize]);
        Ok(xnu::file_identity(|flavour| match (file?, flavour) {
            (File::Pipe(handle), xnu::PIPE_INFO) => Some([vec![0; 160], vec![handle; 24]].concat()),
            (File::Socket, xnu::SOCKET_INFO) | (File::Null, xnu::VNODE_INFO) => Some(vec![0; 792]),
            _ => None,
        }))
    }

    fn usage(self, pid: Pid) -> Option<Usage> {
        self.begin_call();
        self.get(pid.as_raw()).filter(|process| process.life != Life::Exiting).map(|process| process.usage)
    }

    fn signal_child(self, pid: Pid, _: Signal) -> io::Result<()> {
        self.begin_call();
        self.deliver(&[pid.as_raw()])
    }

    fn signal_group(self, group: Pid, _: Signal) -> io::Result<()> {
        self.begin_call();
        self.deliver(&self.ids(|process| process.group == group.as_raw()))
    }

    fn signal_entry(self, entry: &Entry, signal: Signal) -> io::Result<()> {
        self.refresh(entry)?.ok_or(Errno::ESRCH)?;
        self.signal_child(entry.pid, signal)
    }
}
