/// How far a message has got.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// It is safe in the outbox, and the next sync tries again.
    Queued,
    /// The server has it.
    Sent,
    /// The recipient has stored it and said so, end to end.
    Delivered,
    /// It has ended with no receipt. It may or may not have arrived.
    Unconfirmed,
    /// It has ended, and did not arrive.
    Failed,
}

impl State {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether it is still being sent.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Queued | Self::Sent)
    }

    /// Whether it has failed or is unconfirmed.
    pub fn is_undelivered(self) -> bool {
        matches!(self, Self::Unconfirmed | Self::Failed)
    }

    /// Within one round of sending, a state only ever gives way to one of a higher rank.
    pub(crate) fn rank(self) -> u8 {
        match self {
            Self::Queued => 0,
            Self::Sent => 1,
            Self::Unconfirmed => 2,
            Self::Failed => 3,
            Self::Delivered => 4,
        }
    }
}
