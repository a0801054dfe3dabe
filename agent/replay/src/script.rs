//! A script: the actions and checkpoints of a recorded run, in the order in which a replay follows them.

use events::PhaseName;

use crate::{PageRef, RecordedAction, RecordedCheckpoint};

/// Everything that is needed to repeat one recorded run.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// The actions before a case's first step, such as stopping the app, clearing its data and starting it.
    pub setup: Vec<RecordedAction>,
    /// The instructions, grouped by phase and stage.
    pub sections: Vec<ScriptSection>,
    /// The names of the skills that the preconditions and postconditions called. No section includes these calls.
    pub skills: Vec<String>,
}

/// The instructions of a goal, or of one stage of a case's phase.
#[derive(Clone, Debug)]
pub struct ScriptSection {
    /// The case's phase, or `None` for a goal.
    pub phase: Option<PhaseName>,
    /// The stage within the phase, from 0. Only preconditions and postconditions can have several.
    pub stage: usize,
    /// What to do and to check, in order.
    pub instructions: Vec<Instruction>,
}

/// One thing that a replay does or checks. A recorded step can give several instructions, or none.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// The number of the recorded step that it comes from.
    pub step: u32,
    /// The page that the phone must show first, or `None` if the page is unknown or does not matter.
    pub page: Option<PageRef>,
    /// What the model said when it chose this action.
    pub thought: Option<String>,
    /// The action or the checkpoint.
    pub kind: InstructionKind,
}

/// What an [`Instruction`] asks for.
#[derive(Clone, Debug)]
pub enum InstructionKind {
    /// Repeat this action.
    Action(Box<RecordedAction>),
    /// Confirm that this checkpoint holds again.
    Checkpoint(Box<RecordedCheckpoint>),
}

impl Script {
    /// Returns the sections of `phase`, one for each stage. `None` selects the section of a goal.
    pub fn sections_of(&self, phase: Option<PhaseName>) -> impl Iterator<Item = &ScriptSection> {
        self.sections.iter().filter(move |section| section.phase == phase)
    }

    fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.sections.iter().flat_map(|section| &section.instructions)
    }

    /// Returns each checkpoint with its instruction, in the order in which a replay checks them.
    pub fn checkpoints(&self) -> impl Iterator<Item = (&Instruction, &RecordedCheckpoint)> {
        self.instructions().filter_map(|instruction| Some((instruction, instruction.as_checkpoint()?)))
    }

    /// Compares the script with `other`, which is another pass of the same case, and lets the values vary that
    /// differ between the two. Amounts, and values that the case states, never vary.
    pub fn learn_from(&mut self, other: &Self) {
        for section in &mut self.sections {
            let mut unmatched: Vec<_> = other
                .sections_of(section.phase)
                .filter(|other_section| other_section.stage == section.stage)
                .flat_map(|other_section| &other_section.instructions)
                .filter_map(Instruction::as_checkpoint)
                .collect();
            for instruction in &mut section.instructions {
                let InstructionKind::Checkpoint(checkpoint) = &mut instruction.kind else { continue };
                if let Some(position) = unmatched.iter().position(|other| other.text == checkpoint.text) {
                    checkpoint.learn_from(unmatched.remove(position));
                }
            }
        }
    }

    /// Returns each text that the script types. Secrets appear in them as placeholders.
    pub fn typed_texts(&self) -> impl Iterator<Item = &str> {
        self.instructions().filter_map(|instruction| {
            let RecordedAction::Type { text, .. } = instruction.as_action()? else { return None };
            Some(text.as_str())
        })
    }
}

impl Instruction {
    /// Returns the action, or `None` if the instruction is a checkpoint.
    pub fn as_action(&self) -> Option<&RecordedAction> {
        match &self.kind {
            InstructionKind::Action(action) => Some(action),
            InstructionKind::Checkpoint(_) => None,
        }
    }

    /// Returns the checkpoint, or `None` if the instruction is an action.
    pub fn as_checkpoint(&self) -> Option<&RecordedCheckpoint> {
        match &self.kind {
            InstructionKind::Checkpoint(checkpoint) => Some(checkpoint),
            InstructionKind::Action(_) => None,
        }
    }
}
