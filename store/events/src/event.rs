//! One line of a log: the envelope that every event has, and the list of event types.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use crate::Json;
use crate::vocabulary::*;

/// The `v` field of every line that this release writes, and the highest that it reads.
pub(crate) const FORMAT_VERSION: u64 = 2;

/// A moment in UTC. The log keeps it to the microsecond.
pub type Timestamp = DateTime<Utc>;

/// The clocks of two computers may differ by this much without either being wrong.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::minutes(10);

/// Returns true if a run that began at `time` must have been recorded with a wrong clock.
pub fn is_in_the_future(time: Timestamp) -> bool {
    time > Utc::now() + CLOCK_TOLERANCE
}

/// Formats `time` as the log does, such as `2026-12-31T06:23:19.000000Z`.
pub fn format_timestamp(time: Timestamp) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

/// Formats `time` with `+00:00` for the Python tool's files, because Python before 3.11 cannot read a `Z`.
pub fn format_with_offset(time: Timestamp) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, false)
}

/// Returns the time `duration_ms` before `end`. A missing or impossibly long duration counts as zero.
pub fn millis_before(end: Timestamp, duration_ms: Option<f64>) -> Timestamp {
    let micros = (duration_ms.unwrap_or(0.0) * 1000.0).round() as i64;
    end.checked_sub_signed(TimeDelta::microseconds(micros)).unwrap_or(end)
}

/// One line of a log.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The event's position in its log, counted from 0 without gaps.
    pub seq: u64,
    /// When it happened. For something that has a duration, this is the time at which it ended.
    pub ts: Timestamp,
    /// The step that it belongs to, counted from 1 across phases, or `None` outside a step.
    pub step: Option<u32>,
    /// What happened.
    pub body: Body,
    /// A JSON object with facts that the event's type has no field for.
    pub extra: Option<Json>,
}

macro_rules! bodies {
    ($($name:literal => $variant:ident($payload:ty),)*) => {
        /// What an event reports. There is one variant for each value of the `type` field.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Body {
            $(
                #[doc = concat!("An event of the type `", $name, "`.")]
                $variant($payload),
            )*
            /// An event of a type that this release does not know. It is kept as it is.
            Unknown {
                /// The value of its `type` field.
                #[serde(skip)]
                kind: String,
                /// Its other fields, without those of the envelope.
                #[serde(flatten)]
                fields: Map<String, Value>,
            },
        }

        impl Body {
            /// Returns the value of the `type` field.
            pub fn kind(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $name,)*
                    Self::Unknown { kind, .. } => kind,
                }
            }

            /// Reads a body of the type `kind` from `fields`, or returns `None` if that type is unknown.
            pub(crate) fn deserialize_known<'a, D: Deserializer<'a>>(
                kind: &str,
                fields: D,
            ) -> Result<Option<Self>, D::Error> {
                Ok(match kind {
                    $($name => Some(Self::$variant(Deserialize::deserialize(fields)?)),)*
                    _ => None,
                })
            }
        }
    };
}

impl Body {
    /// Reads a body of the type `kind` from `line`, whose syntax has been checked already.
    pub(crate) fn parse(kind: &str, line: &str) -> serde_json::Result<Self> {
        if let Some(body) = Self::deserialize_known(kind, &mut serde_json::Deserializer::from_str(line))? {
            return Ok(body);
        }
        let mut fields: Map<String, Value> = serde_json::from_str(line)?;
        fields.retain(|key, _| !ENVELOPE_FIELDS.contains(&key.as_str()));
        Ok(Self::Unknown { kind: kind.to_owned(), fields })
    }
}

const ENVELOPE_FIELDS: [&str; 6] = ["v", "seq", "ts", "type", "step", "extra"];

bodies! {
    "run_started" => RunStarted(Box<RunStarted>),
    "run_resumed" => RunResumed(Box<RunStarted>),
    "phase_started" => PhaseStarted(PhaseStarted),
    "phase_finished" => PhaseFinished(PhaseFinished),
    "step_started" => StepStarted(StepStarted),
    "step_finished" => StepFinished(StepFinished),
    "screen_seen" => ScreenSeen(Box<ScreenSeen>),
    "llm_requested" => LlmRequested(LlmRequested),
    "llm_replied" => LlmReplied(Box<LlmReplied>),
    "llm_failed" => LlmFailed(Box<LlmFailed>),
    "tool_called" => ToolCalled(Box<ToolCalled>),
    "tool_returned" => ToolReturned(ToolReturned),
    "skill_pending" => SkillPending(SkillPending),
    "device_op" => DeviceOp(DeviceOp),
    "device_notice" => DeviceNotice(DeviceNotice),
    "agent_notice" => AgentNotice(AgentNotice),
    "usage_adjusted" => UsageAdjusted(UsageAdjusted),
    "checkpoint_judged" => CheckpointJudged(CheckpointJudged),
    "span_recorded" => SpanRecorded(Box<SpanRecorded>),
    "run_finished" => RunFinished(RunFinished),
    "suite_started" => SuiteStarted(Box<SuiteStarted>),
    "case_assigned" => CaseAssigned(Box<CaseAssigned>),
    "case_finished" => CaseFinished(Box<CaseFinished>),
    "device_retired" => DeviceRetired(DeviceRetired),
    "suite_finished" => SuiteFinished(SuiteFinished),
    "note_added" => NoteAdded(NoteAdded),
}

#[skip_serializing_none]
#[derive(Serialize)]
struct EventData<'a> {
    #[serde(flatten)]
    body: &'a Body,
    extra: Option<&'a Json>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct EventLine<'a> {
    v: u64,
    seq: u64,
    ts: String,
    #[serde(rename = "type")]
    kind: &'a str,
    step: Option<u32>,
    #[serde(flatten)]
    data: EventData<'a>,
}

impl Event {
    /// Returns the body's fields and `extra` as one object, without `v`, `seq`, `ts`, `type` and `step`.
    pub fn data(&self) -> impl Serialize {
        EventData { body: &self.body, extra: self.extra.as_ref() }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let line = EventLine {
            v: FORMAT_VERSION,
            seq: self.seq,
            ts: format_timestamp(self.ts),
            kind: self.body.kind(),
            step: self.step,
            data: EventData { body: &self.body, extra: self.extra.as_ref() },
        };
        line.serialize(serializer)
    }
}
