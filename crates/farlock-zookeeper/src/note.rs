//! The data of a claim's node, form-encoded so that `zkCli.sh get` shows it.

use farlock_core::Claimant;
use farlock_core::backend::Ticket;

#[derive(Default)]
pub(crate) struct Note {
    pub(crate) claimant: Claimant,
    /// A node that replaces or accompanies another carries that one's ticket and arrival, since
    /// its own zxid and time are later.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) since: Option<i64>,
    /// When a kept node ends. Times are the server's, in Unix milliseconds.
    pub(crate) until: Option<i64>,
}

impl Note {
    pub(crate) fn of(claimant: &Claimant) -> Self {
        Self { claimant: claimant.clone(), ..Self::default() }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let fields = [
            ("host", Some(self.claimant.host.clone())),
            ("pid", Some(self.claimant.pid.to_string())),
            ("label", self.claimant.label.clone()),
            ("ticket", self.ticket.map(|ticket| ticket.to_string())),
            ("since", self.since.map(|since| since.to_string())),
            ("until", self.until.map(|until| until.to_string())),
        ];
        let present = fields.into_iter().filter_map(|(key, value)| Some((key, value?)));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(present).finish().into_bytes()
    }

    /// What cannot be read is left out.
    pub(crate) fn decode(data: &[u8]) -> Self {
        let mut note = Self::default();
        for (key, value) in form_urlencoded::parse(data) {
            match &*key {
                "host" => note.claimant.host = value.into_owned(),
                "pid" => note.claimant.pid = value.parse().unwrap_or_default(),
                "label" => note.claimant.label = Some(value.into_owned()),
                "ticket" => note.ticket = value.parse().ok(),
                "since" => note.since = value.parse().ok(),
                "until" => note.until = value.parse().ok(),
                _ => {}
            }
        }
        note
    }
}
