//! What each request does. The results and the codes are those of `node:fs/promises`.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::replace::Replacement;
use super::{Call, Fault, Order, system};
use crate::protocol::{Answer, Entry, HEADER_BYTES, MAX_PAYLOAD_BYTES, Operation, Request};

/// The host takes no more.
const MAX_ENTRIES: usize = 1_000_000;

/// So many fit in a frame, even if JSON spells each byte of each name in six.
const ENTRIES_PER_FRAME: usize = 128;

pub fn perform(call: &Call<'_>, Request { base, path, operation }: Request) -> Result<Answer, Fault> {
    let base = system::path_from(base);
    // An empty path names nothing, and not the base.
    let locate = |path: &str| if path.is_empty() { PathBuf::new() } else { base.join(path) };
    let path = locate(&path);
    let done = |()| Answer::Done;
    match operation {
        Operation::Read { start, length, max_bytes, credit } => {
            read(call, &path, start, length, max_bytes, credit).map(done)
        }
        Operation::Write => write(call, &path).map(done),
        Operation::Stat => stat(&path),
        Operation::Readdir => readdir(call, &path).map(done),
        Operation::Mkdir { recursive: false } => fs::create_dir(&path).map(done).map_err(Fault::from),
        Operation::Mkdir { recursive: true } => make_folders(&path, 0).map(done),
        Operation::Rename { to } => fs::rename(&path, locate(&to)).map(done).map_err(Fault::from),
        Operation::Rm { recursive, force } => rm(&path, recursive, force).map(done),
    }
    .map_err(|fault| {
        let may_come_from_a_mask = matches!(&*fault.code, "ENOENT" | "EROFS" | "EBUSY" | "EACCES");
        if may_come_from_a_mask && fault.within.is_empty() && is_hidden(&path) {
            Fault::hidden()
        } else {
            fault
        }
    })
}

/// Whether the path leads to a mask, or to a name in a folder that is one.
fn is_hidden(path: &Path) -> bool {
    let target = follow_links(path);
    target.ancestors().find(|step| step.exists()).is_some_and(system::is_mask_at)
}

/// Where the links at the end of a path lead, even if nothing is there.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(41).last().unwrap_or_default()
}

/// Opens a file in a way that neither the open nor a later read or write waits for another process.
fn open(path: &Path, options: &mut OpenOptions) -> Result<File, Fault> {
    let refuse_pipe = |found: &fs::Metadata| match system::is_pipe(found) {
        true => Err(Fault::because("EINVAL", "it is a pipe or a socket, and not a file")),
        false => Ok(()),
    };
    // Merely opening a pipe would wake whoever waits at its other end.
    if let Ok(found) = fs::metadata(path) {
        refuse_pipe(&found)?;
        if found.is_dir() && cfg!(windows) {
            return Err(Fault::new("EISDIR"));
        }
    }
    let file = system::without_waiting(options).open(path)?;
    refuse_pipe(&file.metadata()?)?;
    Ok(file)
}

fn read(
    call: &Call<'_>,
    path: &Path,
    start: u64,
    length: Option<u64>,
    max_bytes: Option<u64>,
    mut credit: u64,
) -> Result<(), Fault> {
    let mut file = open(path, File::options().read(true))?;
    let found = file.metadata()?;
    if system::is_mask(&file, &found) {
        return Err(Fault::hidden());
    }
    if found.is_file() && max_bytes.is_some_and(|max| found.len() > max) {
        return Err(Fault::new("OUTPUT_LIMIT"));
    }
    if start > 0 {
        file.seek(SeekFrom::Start(start))?;
    }
    let mut source = file.take(length.unwrap_or(u64::MAX));
    // The length is only a hint: a file in `/proc` says 0, and any file may grow.
    let room = found.len().clamp(16 << 10, (MAX_PAYLOAD_BYTES - HEADER_BYTES) as u64);
    let mut frame = vec![0; HEADER_BYTES + room as usize];
    loop {
        while credit == 0 {
            let Order::Credit(more) = call.next_order()? else { return Err(Fault::new("EINVAL")) };
            credit = more.into();
        }
        let count = source.read(&mut frame[HEADER_BYTES..][..room.min(credit) as usize])?;
        if count == 0 {
            return Ok(());
        }
        credit -= count as u64;
        call.send_data(&mut frame[..HEADER_BYTES + count])?;
    }
}

fn write(call: &Call<'_>, path: &Path) -> Result<(), Fault> {
    // The kernel decides here whether the file may be written, and whether its links may be followed. A path
    // that cannot name a new file, such as one that ends in a slash, gets the error of creating it.
    let target = follow_links(path);
    let names_a_file = target
        .file_name()
        .is_some_and(|name| target.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()));
    let old = match open(path, File::options().write(true).create(!names_a_file)) {
        Err(fault) if fault.code == "ENOENT" && names_a_file => None,
        opened => Some(opened?),
    };
    if let Some(mut device) = old.as_ref().filter(|file| file.metadata().is_ok_and(|found| !found.is_file()))
    {
        return call.receive(|bytes| Ok(device.write_all(bytes)?));
    }
    let mut replacement = Replacement::begin(target, old)?;
    call.receive(|bytes| replacement.append(bytes))?;
    Ok(replacement.commit()?)
}

fn stat(path: &Path) -> Result<Answer, Fault> {
    let found = fs::metadata(path)?;
    let milliseconds =
        |time: std::time::Duration| time.as_secs() as f64 * 1e3 + f64::from(time.subsec_nanos()) / 1e6;
    let mtime_ms = found
        .modified()?
        .duration_since(UNIX_EPOCH)
        .map_or_else(|early| -milliseconds(early.duration()), milliseconds);
    Ok(Answer::Stat {
        kind: found.file_type().into(),
        size: found.len(),
        mode: system::mode_of(&found),
        mtime_ms,
    })
}

fn readdir(call: &Call<'_>, path: &Path) -> Result<(), Fault> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        // An entry whose type cannot be found has gone meanwhile.
        let Ok(kind) = entry.file_type() else { continue };
        entries.push(Entry { name: entry.file_name().to_string_lossy().into_owned(), kind: kind.into() });
        if entries.len() > MAX_ENTRIES {
            return Err(Fault::new("OUTPUT_LIMIT"));
        }
    }
    // A hidden folder with places that are given back lists those.
    if entries.is_empty() && system::is_mask_at(path) {
        return Err(Fault::hidden());
    }
    entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    for some in entries.chunks(ENTRIES_PER_FRAME) {
        call.answer(&Answer::Entries { entries: some.to_vec() })?;
    }
    Ok(())
}

/// `above` is how far `path` is above the one that was asked for.
fn make_folders(path: &Path, above: u16) -> Result<(), Fault> {
    let mut made = fs::create_dir(path);
    if made.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        && let Some(parent) = path.parent()
    {
        make_folders(parent, above + 1)?;
        made = fs::create_dir(path);
    }
    let fault = match made {
        Ok(()) => return Ok(()),
        Err(_) if path.is_dir() => return Ok(()),
        Err(error) if error.kind() != ErrorKind::AlreadyExists => error.into(),
        Err(_) if above > 0 => Fault::new("ENOTDIR"),
        // If the name is taken by a link that leads nowhere, Node gives that as the reason.
        Err(error) => fs::metadata(path).err().unwrap_or(error).into(),
    };
    Err(Fault { above, ..fault })
}

fn rm(path: &Path, recursive: bool, force: bool) -> Result<(), Fault> {
    let found = match fs::symlink_metadata(path) {
        Err(error) if force && error.kind() == ErrorKind::NotFound => return Ok(()),
        found => found?,
    };
    match (found.is_dir(), recursive) {
        (false, _) => Ok(system::remove_entry(path, &found)?),
        (true, false) => Err(Fault::because("ERR_FS_EISDIR", "it is a directory")),
        (true, true) => fs::remove_dir_all(path).map_err(|error| obstacle_in(path).unwrap_or(error.into())),
    }
}

/// The standard library does not say which entry it could not remove. It stops there, so that is the first one
/// left. This only names it, and its error is found by trying once more.
fn obstacle_in(folder: &Path) -> Option<Fault> {
    let (mut path, mut within) = (folder.to_owned(), Vec::new());
    let error = loop {
        let found = fs::symlink_metadata(&path).ok()?;
        if !found.is_dir() {
            break system::remove_entry(&path, &found).err()?;
        }
        match fs::read_dir(&path).and_then(|mut entries| entries.next().transpose()) {
            Ok(Some(first)) => {
                within.push(first.file_name().to_string_lossy().into_owned());
                path = first.path();
            }
            Ok(None) => break fs::remove_dir(&path).err()?,
            Err(error) => break error,
        }
    };
    Some(Fault { within, ..error.into() })
}
