//! The spill files of a confined command.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};
use std::sync::{Arc, Weak};

use futures::FutureExt;
use futures::future::BoxFuture;
use spawnkeep_protocol::warden::Order;

use super::Reach;
use super::warden::Warden;
use crate::disk::{RealFile, create_spill_file, in_background};
use crate::{File, SpillGuard};

type Created = BoxFuture<'static, io::Result<Box<dyn File>>>;

pub struct Spills {
    pub reach: Arc<Reach>,
    /// For a shared confinement: who shows the files to its commands, and the name of their folder.
    pub shown: Option<(Weak<Warden>, String)>,
}

impl SpillGuard for Spills {
    fn create_in_callers(self: Arc<Self>, directory: PathBuf, prefix: &'static str) -> Created {
        self.create(directory, prefix, false)
    }

    fn create_in_private(self: Arc<Self>, directory: PathBuf, prefix: &'static str) -> Created {
        self.create(directory, prefix, true)
    }
}

impl Spills {
    fn create(self: Arc<Self>, directory: PathBuf, prefix: &'static str, is_private: bool) -> Created {
        let spills = self.clone();
        let made = in_background(move || {
            let mut directory = path::absolute(directory)?;
            if is_private {
                // The engine must learn that its directory has gone, and make another.
                directory.symlink_metadata()?;
                directory.extend(spills.shown.as_ref().map(|(_, name)| name));
            }
            let folder = spills.reach.ensure_folder(&directory)?;
            let (file, path) =
                create_spill_file(format!("/proc/self/fd/{}", folder.as_raw_fd()).as_ref(), prefix)?;
            // The path needs the descriptor, so it comes first and is dropped first.
            Ok((path, folder, file, directory))
        });
        async move {
            let (mut temporary, _folder, file, directory) = made.await?;
            temporary.disable_cleanup(true);
            let path = directory.join(temporary.file_name().unwrap_or_default());
            if let Some(warden) = self.shown.as_ref().and_then(|(warden, _)| warden.upgrade()) {
                warden.tell(&Order::ShowSpill {
                    file: path.as_os_str().as_bytes().into(),
                    has_own_folder: is_private,
                });
            }
            Ok(RealFile::boxed(file, path))
        }
        .boxed()
    }
}
