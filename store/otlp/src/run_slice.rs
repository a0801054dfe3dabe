//! A part of a run that is to be sent, with the ids and attributes that all signals share.

use events::{Run, Screens, Step, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use runs::RunId;
use sha2::{Digest, Sha256};

use crate::attributes::Attributes;
use crate::conventions;
use crate::settings::ContentOptions;

pub(crate) type TraceId = [u8; 16];

/// Returns the run's uid as its trace id, so that SQL can find a run's trace.
///
/// Our uids are 32 hex digits. Any other uid is hashed.
pub(crate) fn trace_id(run: &Run) -> TraceId {
    let uid = &run.started.run_uid;
    let mut id = TraceId::default();
    if hex::decode_to_slice(uid, &mut id).is_err() || id == TraceId::default() {
        id.copy_from_slice(&Sha256::digest(uid)[..16]);
    }
    id
}

/// Returns the nanoseconds since 1970, or 0 for a time that OTLP cannot represent.
pub(crate) fn unix_nanos(time: Timestamp) -> u64 {
    time.timestamp_nanos_opt().and_then(|nanos| nanos.try_into().ok()).unwrap_or(0)
}

/// What a span stands for. The values are hashed into span ids, so they must not change.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum SpanSource {
    Step = b's',
    ModelCall = b'm',
    ToolCall = b't',
    DeviceOp = b'd',
}

/// Consecutive steps of one run.
pub(crate) struct RunSlice<'a> {
    /// The run's path within the root, or `None` if the run is not recorded.
    pub path: Option<&'a RunId>,
    pub run: &'a Run,
    pub trace_id: TraceId,
    pub steps: &'a [Step],
    /// The last slice also carries the run's own span, its verdict, and what happened outside its steps.
    pub is_last: bool,
    /// The screens are present only if the run's passwords are redacted. Free text is sent only then.
    pub redacted_screens: Option<&'a Screens>,
}

impl<'a> RunSlice<'a> {
    /// Returns the steps. In the last slice they are followed by step 0, which holds the events outside steps.
    pub fn parts(&self) -> impl Iterator<Item = &'a Step> {
        let outside_steps = if self.is_last { Some(&self.run.outside_steps) } else { None };
        self.steps.iter().chain(outside_steps)
    }

    /// Returns a span id that is the same each time that this run is exported.
    pub fn span_id(&self, step: u32, source: SpanSource, position: usize) -> Vec<u8> {
        let digest = Sha256::new()
            .chain_update(self.trace_id)
            .chain_update(step.to_le_bytes())
            .chain_update([source as u8])
            .chain_update((position as u64).to_le_bytes())
            .finalize();
        digest[..8].to_vec()
    }

    /// Returns the id of a step's span. Step 0 stands for the run's own span.
    pub fn step_span_id(&self, step: u32) -> Vec<u8> {
        self.span_id(step, SpanSource::Step, 0)
    }

    /// Returns true if free text, such as a failure's reason, may be sent.
    pub fn allows_text(&self) -> bool {
        self.redacted_screens.is_some()
    }

    /// Returns true if prompts, replies, tool arguments and screen text may be sent too.
    pub fn allows_content(&self, options: &ContentOptions) -> bool {
        options.captures_content && self.allows_text()
    }

    /// Returns the attributes that name the run's suite and test case.
    pub fn case_attributes(&self) -> Attributes {
        let case = self.run.started.case.as_ref();
        Attributes::default()
            .with(conventions::SUITE, case.map(|case| &case.suite_id))
            .with(conventions::CASE, case.map(|case| case.case_id.as_str()))
    }

    /// Returns the URL of a step in the viewer, or of the whole run for step 0. An unrecorded run has none.
    pub fn viewer_url(&self, options: &ContentOptions, step: u32) -> Option<String> {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');
        let path = utf8_percent_encode(self.path?, ESCAPED);
        let url = format!("{}/runs/{path}", options.viewer_url.trim_end_matches('/'));
        Some(if step > 0 { format!("{url}?step={step}") } else { url })
    }
}
