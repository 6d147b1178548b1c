//! Links the addon, and tells it which executable to embed.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    napi_build::setup();
    // `npm run build` makes the executable first, and names it here. Without it, as under
    // `cargo check`, the addon embeds nothing and relies on the file beside it.
    println!("cargo::rerun-if-env-changed=SPAWNKEEP_EMBED");
    let embedded = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("keeper");
    let Ok(executable) = env::var("SPAWNKEEP_EMBED") else { return fs::write(embedded, []) };
    println!("cargo::rerun-if-changed={executable}");
    fs::copy(executable, embedded).map(drop)
}
