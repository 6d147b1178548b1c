//! Files and directories that only this user can open, whatever their parent would pass down.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use windows_sys::Win32::Foundation::{GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    GetTokenInformation, SECURITY_ATTRIBUTES, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check, own, wide};

/// Makes a directory. What is later made in it is private too.
pub fn create_directory(path: &Path) -> io::Result<()> {
    let path = wide(path)?;
    // SAFETY: the path ends with NUL, and the attributes are valid during the call.
    with_attributes("OICI", |attributes| check(unsafe { CreateDirectoryW(path.as_ptr(), attributes) }))
}

/// Makes a file that did not exist, and opens it for writing. It can be read and removed meanwhile.
pub fn create_file(path: &Path) -> io::Result<File> {
    let (path, sharing) = (wide(path)?, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE);
    // SAFETY: the path ends with NUL, the attributes are valid during the call, and the handle is new.
    let file = with_attributes("", |attributes| unsafe {
        own(CreateFileW(
            path.as_ptr(),
            GENERIC_WRITE,
            sharing,
            attributes,
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL,
            null_mut(),
        ))
    });
    file.map(File::from)
}

/// Makes one instance of a named pipe. The first fails if the name is in use.
pub fn create_pipe(name: &str, is_first: bool) -> io::Result<NamedPipeServer> {
    with_attributes("", |attributes| {
        let attributes = std::ptr::from_ref(attributes).cast_mut().cast();
        // SAFETY: the attributes are valid during the call, which only reads them.
        unsafe {
            ServerOptions::new()
                .first_pipe_instance(is_first)
                .create_with_security_attributes_raw(name, attributes)
        }
    })
}

fn with_attributes<T>(
    inheritance: &str,
    create: impl FnOnce(&SECURITY_ATTRIBUTES) -> io::Result<T>,
) -> io::Result<T> {
    // A list that takes nothing from the parent (P), and allows (A) this user full access (FA).
    let text = wide(format!("D:P(A;{inheritance};FA;;;{})", user_id()?))?;
    let mut descriptor = Local(null_mut());
    // SAFETY: the text ends with NUL, and `Local` frees the result.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text.as_ptr(),
            SDDL_REVISION_1,
            &raw mut descriptor.0,
            null_mut(),
        )
    })?;
    let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
    create(&SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor.0, bInheritHandle: 0 })
}

/// This user's security identifier, such as `S-1-5-21-…`.
fn user_id() -> io::Result<String> {
    let (mut token, mut text, mut length) = (null_mut(), Local(null_mut()), 0);
    // Room for the structure and the longest identifier after it, aligned for a pointer.
    let mut user = [0usize; 32];
    // SAFETY: each result goes to a local of the stated size, and is read only after its call has
    // succeeded. The identifier lies within `user`, and the text ends with NUL.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &raw mut token))?;
        let (token, size) = (own(token)?, size_of_val(&user) as u32);
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            user.as_mut_ptr().cast(),
            size,
            &raw mut length,
        ))?;
        check(ConvertSidToStringSidW(
            (*user.as_ptr().cast::<TOKEN_USER>()).User.Sid,
            (&raw mut text.0).cast(),
        ))?;
        let units = (0..).map(|index| *text.0.cast::<u16>().add(index)).take_while(|&unit| unit != 0);
        Ok(String::from_utf16_lossy(&units.collect::<Vec<_>>()))
    }
}

/// Memory that Windows has allocated for a result.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: the pointer is null, or came from a call whose result is freed this way.
        unsafe { LocalFree(self.0) };
    }
}

#[cfg(test)]
mod tests {
    use windows_sys::Win32::Security::Authorization::ConvertSecurityDescriptorToStringSecurityDescriptorW;
    use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetFileSecurityW};

    use super::*;

    /// Those whom the access list of `path` names, apart from the system itself.
    fn admitted(path: &Path) -> Vec<String> {
        let (path, mut descriptor, mut size) = (wide(path).unwrap(), [0u64; 512], 0);
        let (list, room, mut text) =
            (DACL_SECURITY_INFORMATION, descriptor.as_mut_ptr().cast(), Local(null_mut()));
        // SAFETY: the path ends with NUL, the buffer has the stated size, and the text has `size` units.
        let text = unsafe {
            check(GetFileSecurityW(path.as_ptr(), list, room, 4096, &raw mut size)).unwrap();
            let into = (&raw mut text.0).cast();
            check(ConvertSecurityDescriptorToStringSecurityDescriptorW(
                room,
                SDDL_REVISION_1,
                list,
                into,
                &raw mut size,
            ))
            .unwrap();
            String::from_utf16_lossy(std::slice::from_raw_parts(text.0.cast(), size as usize))
        };
        let names = text.split('(').filter_map(|entry| entry.split_once(')')?.0.rsplit(';').next());
        // The built-in administrator's account has a short name.
        let in_full = |name: &str| if name == "LA" { user_id().unwrap() } else { name.to_owned() };
        let mut names: Vec<_> = names.filter(|&name| name != "SY").map(in_full).collect();
        names.dedup();
        names
    }

    #[test]
    fn only_this_user_is_admitted() {
        let parent = tempfile::tempdir().unwrap();
        let [directory, file, ordinary] =
            ["directory", "file", "ordinary"].map(|name| parent.path().join(name));
        create_directory(&directory).unwrap();
        create_file(&file).unwrap();
        File::create(&ordinary).unwrap();
        let user = [user_id().unwrap()];
        assert_eq!(admitted(&directory), user);
        assert_eq!(admitted(&file), user);
        assert_ne!(admitted(&ordinary), user);
    }
}
