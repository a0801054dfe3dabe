//! Prunes a team's store.

use events::Redactor;
use index::{CatalogueEntry, CompactionSettings, PrunePlan, StoreClient};
use indicatif::HumanBytes;
use runs::retention::RetentionPolicy;

use super::{Arguments, PrintableEntry, summarize};
use crate::commands::compact::{DEFAULT_GRACE_PERIOD, print_repairs_and_leftovers};
use crate::error::{CliResult, Exit};
use crate::terminal::print_stdout;

impl PrintableEntry for CatalogueEntry {
    fn path(&self) -> &str {
        &self.path
    }

    fn runs(&self) -> usize {
        self.runs
    }
}

pub async fn prune(
    store_client: &StoreClient,
    policy: &RetentionPolicy,
    arguments: &Arguments,
    secrets: Redactor,
) -> CliResult {
    let plan = index::plan_retention(store_client, policy).await?;
    if !arguments.confirm(&plan, policy, &store_client.name)? {
        return Ok(Exit::Passed);
    }
    let mut deletions = plan.deletions;
    let prune = PrunePlan {
        entries: deletions.iter().map(|deletion| deletion.entry.clone()).collect(),
        reviewed_too: policy.reviewed_too,
        media_only: policy.media_only,
    };
    let settings = CompactionSettings { prune, grace: DEFAULT_GRACE_PERIOD, verifies_files: false, secrets };
    let compacted = index::compact(store_client, settings).await?;
    deletions.retain(|deletion| compacted.pruned_keys.contains(&deletion.entry.key));
    let freed = HumanBytes(compacted.bytes_freed);
    print_stdout(format_args!("Deleted {}; {freed} are free now.", summarize(&deletions, policy)));
    print_repairs_and_leftovers(&compacted);
    Ok(Exit::Passed)
}
