//! A team's runs in object storage, or in a shared folder. `docs/team.md` has the layout.
//!
//! Every object is written once, under a name of its own, and a run counts once a record of the
//! catalogue names it. Nothing rests on a lock or a conditional write, which some stores lack: where
//! two records name one run, every reader chooses the same.

mod catalogue;
mod compaction;
mod credentials;
mod garbage;
mod logs;
mod mirror;
mod orphans;
mod place;
mod push;
mod record;
mod source;

pub use catalogue::Catalogue;
pub use compaction::{Compacted, Losses, compact};
pub use mirror::Mirror;
pub use place::{Error, Place, Variables, is_a_store};
pub use push::{Pushed, push};
pub use record::{Detail, Entry};

/// How many requests are under way at once.
const REQUESTS_AT_ONCE: usize = 16;
