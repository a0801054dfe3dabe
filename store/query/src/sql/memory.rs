//! Limits the memory that a query may use.

use std::fmt;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation};

/// An aggregate over all rows, such as `string_agg`, is copied several times on its way to the output.
/// DataFusion does not count those copies, so this pool does.
const COPIES_OF_AN_AGGREGATE: usize = 10;

#[derive(Debug)]
pub(super) struct QueryMemory(GreedyMemoryPool);

impl QueryMemory {
    pub fn new(bytes: usize) -> Self {
        Self(GreedyMemoryPool::new(bytes))
    }
}

fn charged_bytes(reservation: &MemoryReservation, bytes: usize) -> usize {
    let is_one_value = reservation.consumer().name().starts_with("AggregateStream");
    if is_one_value { bytes.saturating_mul(COPIES_OF_AN_AGGREGATE) } else { bytes }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, charged_bytes(reservation, bytes));
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, charged_bytes(reservation, bytes));
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.0.try_grow(reservation, charged_bytes(reservation, bytes))
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}
