//! Prunes a team's store.

use index::{Catalogue, CatalogueEntry, PrunePlan, StoreClient};
use indicatif::HumanBytes;
use runs::retention::{Candidate, RetentionPlan, RetentionPolicy};

use super::{Arguments, Listed, summarize};
use crate::commands::compact::{DEFAULT_GRACE_PERIOD, print_leftovers_note};
use crate::error::{CliResult, Exit};
use crate::terminal::print_stdout;

impl Listed for &CatalogueEntry {
    fn path(&self) -> &str {
        &self.path
    }

    fn runs(&self) -> usize {
        self.runs
    }
}

fn plan<'a>(catalogue: &'a Catalogue, policy: &RetentionPolicy) -> RetentionPlan<&'a CatalogueEntry> {
    let index_bytes_per_run = catalogue.index_bytes() / catalogue.run_count().max(1) as u64;
    let size = |entry: &CatalogueEntry| {
        entry.logs_bytes + entry.media_bytes + index_bytes_per_run * entry.runs as u64
    };
    let candidates = (catalogue.entries().filter(|entry| !entry.is_renamed)).filter_map(|entry| {
        Some(Candidate { id: entry.path.as_str().into(), started_at: entry.started_at?, entry })
    });
    let protected = policy.protected_entries();
    policy.plan(candidates.collect(), catalogue.entries().map(size).sum(), |entry| {
        if protected.contains(entry.path.as_str()) || (!policy.reviewed_too && catalogue.has_notes(entry)) {
            None
        } else if policy.media_only {
            Some(entry.media_bytes).filter(|bytes| *bytes > 0)
        } else {
            Some(size(entry))
        }
    })
}

pub async fn prune(store_client: &StoreClient, policy: &RetentionPolicy, arguments: &Arguments) -> CliResult {
    let catalogue = Catalogue::read(store_client).await?;
    let plan = plan(&catalogue, policy);
    if !arguments.confirm(&plan, policy, &store_client.name)? {
        return Ok(Exit::Passed);
    }
    let mut deletions = plan.deletions;
    let prune_plan = PrunePlan {
        entries: deletions
            .iter()
            .map(|deletion| (deletion.entry.key.clone(), deletion.entry.clone()))
            .collect(),
        reviewed_too: policy.reviewed_too,
        media_only: policy.media_only,
    };
    let compacted = index::compact(store_client, &prune_plan, DEFAULT_GRACE_PERIOD).await?;
    deletions.retain(|deletion| compacted.pruned_keys.contains(&deletion.entry.key));
    print_stdout(format_args!(
        "Deleted {}; {} are free now.",
        summarize(&deletions, policy),
        HumanBytes(compacted.bytes_freed)
    ));
    print_leftovers_note(&compacted);
    Ok(Exit::Passed)
}
