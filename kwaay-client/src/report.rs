/// What one sync did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The prekeys that were opened.
    pub batches: Vec<OpenedBatch>,
    /// How many resets were made, each asking a device to start a session again.
    pub resets: usize,
    /// Whether mail was left on the server, for a sync after the inbox has been read.
    pub more: bool,
}

/// A prekey that was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenedBatch {
    /// Whether it was a shared prekey.
    pub shared: bool,
    /// How many handshakes it had.
    pub handshakes: usize,
    /// Whether one of them spoiled it for all. Their senders are asked to start again.
    pub aborted: bool,
}

impl Report {
    pub(crate) fn absorb(&mut self, other: Self) {
        self.batches.extend(other.batches);
        self.resets += other.resets;
    }
}
