//! The TCP sockets on which processes listen.

use std::io;
use std::net::{IpAddr, SocketAddr};

use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, ERROR_NOT_SUPPORTED, NO_ERROR};
use windows_sys::Win32::NetworkManagement::IpHelper::{GetExtendedTcpTable, TCP_TABLE_OWNER_PID_LISTENER};

const AF_INET: u32 = 2;
const AF_INET6: u32 = 23;

/// Every listening socket of the machine, with the id of the process that bound it.
pub fn listeners() -> io::Result<Vec<(u32, SocketAddr)>> {
    // The port is in the network's byte order, in the first half of its word.
    let port = |word: u32| u16::from_be(word as u16);
    // These are the words of a `MIB_TCPROW_OWNER_PID`, and of a `MIB_TCP6ROW_OWNER_PID`.
    let v4 = rows(AF_INET)?.into_iter().map(|[_, address, local_port, _, _, pid]| {
        (pid, SocketAddr::new(address.to_ne_bytes().into(), port(local_port)))
    });
    let v6 = rows(AF_INET6)?.into_iter().map(|row: [u32; 14]| {
        let address: [u8; 16] = std::array::from_fn(|index| row[index / 4].to_ne_bytes()[index % 4]);
        (row[13], SocketAddr::new(IpAddr::from(address), port(row[5])))
    });
    Ok(v4.chain(v6).collect())
}

/// A table is a count, and then that many rows of `WORDS` words.
fn rows<const WORDS: usize>(family: u32) -> io::Result<Vec<[u32; WORDS]>> {
    let mut table = vec![0u32; 1024];
    loop {
        let mut size = size_of_val(&table[..]) as u32;
        // SAFETY: the buffer has the stated size, and the alignment of the table's fields.
        let status = unsafe {
            GetExtendedTcpTable(
                table.as_mut_ptr().cast(),
                &raw mut size,
                0,
                family,
                TCP_TABLE_OWNER_PID_LISTENER,
                0,
            )
        };
        match status {
            NO_ERROR => {
                return Ok(table[1..].as_chunks().0.iter().take(table[0] as usize).copied().collect());
            }
            ERROR_INSUFFICIENT_BUFFER => table.resize((size as usize).max(table.len() * 2), 0),
            // The machine has no such protocol.
            ERROR_NOT_SUPPORTED => return Ok(Vec::new()),
            error => return Err(io::Error::from_raw_os_error(error as i32)),
        }
    }
}
