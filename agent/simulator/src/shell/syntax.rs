//! The syntax tree of a shell line.

pub(super) type Script = Vec<AndOrList>;

/// A list of pipelines joined by `&&` and `||`, which may run in the background.
#[derive(Clone)]
pub(super) struct AndOrList {
    pub pipelines: Vec<Pipeline>,
    pub background: bool,
}

#[derive(Clone)]
pub(super) struct Pipeline {
    /// The pipeline runs only after a success (`&&`, true) or after a failure (`||`, false). `None` always
    /// runs.
    pub after_success: Option<bool>,
    pub negated: bool,
    pub stages: Vec<Stage>,
}

#[derive(Clone)]
pub(super) struct Stage {
    pub command: Command,
    pub redirects: Vec<Redirect>,
}

#[derive(Clone)]
pub(super) enum Command {
    Simple { assignments: Vec<(String, Word)>, words: Vec<Word> },
    Group(Script),
    Subshell(Script),
    If { branches: Vec<(Script, Script)>, otherwise: Script },
    For { name: String, items: Vec<Word>, body: Script },
    While { condition: Script, body: Script },
}

#[derive(Clone)]
pub(super) enum Redirect {
    Read(Word),
    Write { descriptor: u8, path: Word, append: bool },
    Duplicate { descriptor: u8, target: u8 },
}

pub(super) type Word = Vec<WordPart>;

#[derive(Clone)]
pub(super) struct WordPart {
    pub piece: WordPartKind,
    /// Quoted parts are neither split into fields nor matched against file names.
    pub quoted: bool,
}

#[derive(Clone)]
pub(super) enum WordPartKind {
    Literal(String),
    Variable(String),
    /// A command substitution, written `$(…)` or with backquotes.
    Output(Script),
}
