//! The part of a run that is to be sent, and the ids and attributes that all its signals share.

use events::{Run, Screens, Step, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::attributes::Attributes;
use super::{Shape, conventions};

pub(super) type TraceId = [u8; 16];

/// The run's own id if that is 32 hex digits, as ours are, so that SQL can tell a run's trace.
pub(super) fn trace_id(run: &Run) -> TraceId {
    let (uid, mut id) = (&run.started.run_uid, TraceId::default());
    if hex::decode_to_slice(uid, &mut id).is_err() || id == TraceId::default() {
        id.copy_from_slice(&Sha256::digest(uid)[..16]);
    }
    id
}

pub(super) fn nanos(time: Timestamp) -> u64 {
    time.timestamp_nanos_opt().and_then(|nanos| nanos.try_into().ok()).unwrap_or(0)
}

pub(super) struct Portion<'a> {
    /// Relative to the root; `None` for a run that is not recorded.
    pub path: Option<&'a str>,
    pub run: &'a Run,
    pub trace_id: TraceId,
    pub steps: &'a [Step],
    /// It has the run's own span, its verdict, and what happened outside its steps.
    pub is_last: bool,
    /// Only a run whose passwords are masked has them, and only its free text may be sent.
    pub masked_screens: Option<&'a Screens>,
}

impl<'a> Portion<'a> {
    pub fn parts(&self) -> impl Iterator<Item = &'a Step> {
        self.steps.iter().chain(self.is_last.then_some(&self.run.outside_steps))
    }

    /// The same for the same place in the same run.
    pub fn span_id(&self, step: u32, kind: u8, position: usize) -> Vec<u8> {
        let place = Sha256::new().chain_update(self.trace_id).chain_update(step.to_le_bytes());
        place.chain_update([kind]).chain_update((position as u64).to_le_bytes()).finalize()[..8].to_vec()
    }

    /// That of the step numbered `step`, or for 0 the run's own.
    pub fn step_id(&self, step: u32) -> Vec<u8> {
        self.span_id(step, b's', 0)
    }

    pub fn shows_text(&self) -> bool {
        self.masked_screens.is_some()
    }

    pub fn shows_content(&self, shape: &Shape) -> bool {
        shape.has_content && self.shows_text()
    }

    pub fn identity(&self) -> Attributes {
        let case = self.run.started.case.as_ref();
        Attributes::default()
            .with(conventions::SUITE, case.map(|case| &case.suite_id))
            .with(conventions::CASE, case.map(|case| case.case_id.as_str()))
    }

    /// The address of the run's page in the viewer.
    pub fn link(&self, shape: &Shape) -> Option<String> {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');
        Some(format!(
            "{}/runs/{}",
            shape.viewer_url.trim_end_matches('/'),
            utf8_percent_encode(self.path?, ESCAPED)
        ))
    }
}
