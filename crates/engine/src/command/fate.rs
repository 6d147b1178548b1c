//! What is to become of a command's tree. Its keeper decides that, and this only follows.

/// What the tree has reported, and the orders that it has yet to answer.
#[derive(Debug, Default)]
pub struct Fate {
    has_begun_to_end: bool,
    has_given_up: bool,
    was_told_to_end: bool,
    awaits_release: bool,
}

impl Fate {
    /// Whether the tree is being ended, or has been told to end.
    pub fn is_ending(&self) -> bool {
        self.has_begun_to_end || self.was_told_to_end
    }

    /// Whether the tree itself has said that it is being ended.
    pub fn has_begun_to_end(&self) -> bool {
        self.has_begun_to_end
    }

    /// Whether KILL has failed, and nobody has asked for another try.
    pub fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    /// Whether an order is on its way, so that the host cannot know yet what becomes of the tree.
    pub fn is_undecided(&self) -> bool {
        !self.has_begun_to_end && (self.was_told_to_end || self.awaits_release)
    }

    pub fn note_told_to_end(&mut self) {
        (self.was_told_to_end, self.has_given_up) = (true, false);
    }

    pub fn note_told_to_release(&mut self) {
        self.awaits_release = true;
    }

    pub fn note_terminating(&mut self) {
        self.has_begun_to_end = true;
    }

    pub fn note_survivors(&mut self) {
        (self.has_begun_to_end, self.has_given_up) = (true, true);
    }

    /// Says whether this answers a release for good. The tree also confirms one that the host may take back.
    pub fn note_released(&mut self) -> bool {
        std::mem::take(&mut self.awaits_release)
    }
}
