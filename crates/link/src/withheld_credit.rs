//! Hands the host's credit to the engine only as fast as the link takes the output.
//!
//! The host grants megabytes, so that a fast link stays busy. If the engine read that far ahead on a
//! slow one, the command's own exit and proof would queue behind it all.

/// How far the engine may read ahead of the link, on each piped stream.
pub const READ_AHEAD: u32 = 256 << 10;

/// The credit of one piped stream that the engine does not have yet.
pub struct WithheldCredit {
    /// What the host has granted.
    granted: u64,
    /// What has left for the host.
    departed: u64,
}

impl WithheldCredit {
    pub fn new(withheld: u32) -> Self {
        Self { granted: withheld.into(), departed: 0 }
    }

    /// Adds to the two amounts, and returns the credit to pass on now.
    pub fn add(&mut self, granted: u64, departed: u64) -> u32 {
        let (granted, departed) = (self.granted + granted, self.departed + departed);
        let due = granted.min(departed).min(u32::MAX.into());
        (self.granted, self.departed) = (granted - due, departed - due);
        due as u32
    }
}
