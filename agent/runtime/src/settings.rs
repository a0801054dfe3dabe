//! What the caller decides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use device::{Aim, CaptureOptions};
use llm::{CallOptions, Client};
use skills::{Engine, Wanted};

use crate::{AppCardSource, Memory, Prompts};

/// All that is the same for every phone. Making it finds any mistake before a phone is touched.
pub struct Setup {
    pub settings: Settings,
    /// `None` only for replays that do not heal.
    pub models: Option<Models>,
    pub prompts: Prompts,
    pub cards: AppCardSource,
    /// `None` while it is switched off.
    pub memory: Option<Memory>,
    pub skills: Arc<Engine>,
}

impl Setup {
    /// The main one's name.
    pub fn model(&self) -> Option<String> {
        Some(self.models.as_ref()?.main.model().to_owned())
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// Model turns for a goal, or for a phase of a case. The final-chance turn comes on top.
    pub max_steps: u32,
    /// Likewise for a goal or a phase.
    pub timeout: Duration,
    /// A manager plans, and an executor acts.
    pub reasoning: bool,
    /// The most earlier steps that a prompt holds.
    pub history_steps: usize,
    pub capture: CaptureOptions,
    pub aim: Aim,
    pub swipes_are_fast: bool,
    pub withheld_tools: Vec<String>,
    /// The skills that the model may call.
    pub skill_tools: Vec<Wanted>,
    pub call: CallOptions,
    pub recovery: Recovery,
    /// Keep each layout and screenshot as the phone gave it, in `uitest_raw/`.
    pub keeps_raw_screens: bool,
    pub records_video: bool,
}

/// What to do when the agent leaves the app under test.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub max_relaunches: u32,
    /// Apps that do not count as leaving, as parts of their bundle names.
    pub handoffs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    FastAgent,
    Manager,
    Executor,
    AppOpener,
    StructuredOutput,
    Summarizer,
    PictureCheck,
    Hypium,
    Planner,
}

impl Role {
    /// Its name in `llm_profiles` and in the log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::FastAgent => "fast_agent",
            Self::Manager => "manager",
            Self::Executor => "executor",
            Self::AppOpener => "app_opener",
            Self::StructuredOutput => "structured_output",
            Self::Summarizer => "summarizer",
            Self::PictureCheck => "picture_check",
            Self::Hypium => "hypium",
            Self::Planner => "planner",
        }
    }
}

/// A role with no model of its own uses the main one.
pub struct Models {
    pub main: Client,
    pub others: BTreeMap<Role, Client>,
}

impl Models {
    pub fn of(&self, role: Role) -> &Client {
        self.others.get(&role).unwrap_or(&self.main)
    }
}
