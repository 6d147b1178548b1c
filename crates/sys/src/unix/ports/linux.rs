//! Listening sockets, from `/proc`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::Pid;

/// The addresses on which these processes listen, each with its process and descriptor. A process that
/// has gone, or that this user may not inspect, has none.
pub fn listeners(pids: &[i32]) -> io::Result<Vec<(i32, i32, SocketAddr)>> {
    // Each network namespace has its own table, which is slow to read.
    let mut tables = HashMap::new();
    let mut found = Vec::new();
    for &pid in pids {
        let (folder, inodes) = sockets(pid)?;
        if inodes.is_empty() {
            continue;
        }
        let table = match tables.entry(fs::read_link(format!("{folder}/ns/net")).unwrap_or_default()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let Some(table) = unless_absent(listening(&folder, "tcp"))? else { continue };
                let table = unknown.insert(table);
                // A kernel without IPv6 has no such file.
                table.extend(unless_absent(listening(&folder, "tcp6"))?.unwrap_or_default());
                table
            }
        };
        found.extend(inodes.iter().filter_map(|(fd, inode)| Some((pid, *fd, *table.get(inode)?))));
    }
    Ok(found)
}

/// The address on which one descriptor listens. The kernel's table begins with the listeners, so the
/// number of connections does not matter here.
pub fn listener_at(pid: i32, fd: i32) -> Option<SocketAddr> {
    let folder = format!("/proc/{pid}");
    let wanted = socket_inode(format!("{folder}/fd/{fd}").as_ref())?;
    ["tcp", "tcp6"].into_iter().find_map(|table| {
        let rows = BufReader::new(File::open(format!("{folder}/net/{table}")).ok()?).lines().skip(1);
        let mut listeners = rows.map_while(|row| parse_listener(&row.ok()?));
        listeners.find(|&(inode, _)| inode == wanted).map(|(_, address)| address)
    })
}

fn socket_inode(descriptor: &Path) -> Option<u64> {
    fs::read_link(descriptor).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().map_err(crate::errno_of) {
        Err(Errno::ENOENT | Errno::ESRCH | Errno::EACCES | Errno::EPERM) => Ok(None),
        _ => result.map(Some),
    }
}

/// The folder that describes a process, and the descriptors and inodes of its sockets.
fn sockets(pid: i32) -> io::Result<(String, Vec<(i32, u64)>)> {
    let inode = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok()?;
        Some((entry.file_name().to_str()?.parse().ok()?, socket_inode(&entry.path())?))
    };
    let descriptors = |folder: &str| {
        unless_absent(fs::read_dir(format!("{folder}/fd")))
            .map(|entries| entries.into_iter().flatten().collect::<Vec<_>>())
    };
    let mut folder = format!("/proc/{pid}");
    let mut entries = descriptors(&folder)?;
    // Once the first thread has exited, only the others show the descriptors and the network.
    if entries.is_empty()
        && let Some(thread) = crate::table::threads(Pid::from_raw(pid))?.last()
    {
        folder = format!("/proc/{pid}/task/{thread}");
        entries = descriptors(&folder)?;
    }
    Ok((folder, entries.into_iter().filter_map(inode).collect()))
}

/// The listening sockets in a process's network namespace, by inode.
fn listening(folder: &str, table: &str) -> io::Result<HashMap<u64, SocketAddr>> {
    let rows = BufReader::new(File::open(format!("{folder}/net/{table}"))?).lines();
    rows.filter_map(|row| row.map(|row| parse_listener(&row)).transpose()).collect()
}

/// The inode and address in a row of `/proc/net/tcp` or `tcp6`, if the row is a listener's.
pub fn parse_listener(row: &str) -> Option<(u64, SocketAddr)> {
    const LISTEN: &str = "0A";
    let fields: Vec<&str> = row.split_ascii_whitespace().take(10).collect();
    let [_, local, _, LISTEN, _, _, _, _, _, inode] = fields[..] else { return None };
    let (address, port) = local.split_once(':')?;
    // The address is printed as 32-bit words, each in the machine's byte order.
    let words =
        address.as_bytes().chunks(8).map(|word| u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok());
    let bytes = words.map(|word| word.map(u32::to_ne_bytes)).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((inode.parse().ok()?, SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_both_families_are_read_and_connections_are_not() {
        let row = |local, state| {
            let parsed =
                parse_listener(&format!(" 0: {local} 00000000:0000 {state} 0:0 00:0 0 1000 0 77 1 0"));
            parsed.map(|(inode, address)| format!("{inode} {address}"))
        };
        assert_eq!(row("0100007F:1F90", "0A").unwrap(), "77 127.0.0.1:8080");
        assert_eq!(row("00000000000000000000000001000000:0050", "0A").unwrap(), "77 [::1]:80");
        assert_eq!(row("0100007F:1F90", "01"), None);
    }
}
