//! The limit on a query's memory.

use std::fmt;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation};

/// An aggregate of all rows, such as `string_agg`, is copied several times on its way out, uncounted.
const COPIES_OF_AN_AGGREGATE: usize = 10;

#[derive(Debug)]
pub(super) struct QueryMemory(GreedyMemoryPool);

impl QueryMemory {
    pub fn new(bytes: usize) -> Self {
        Self(GreedyMemoryPool::new(bytes))
    }
}

fn weighed(reservation: &MemoryReservation, bytes: usize) -> usize {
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
        self.0.grow(reservation, weighed(reservation, bytes));
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.shrink(reservation, weighed(reservation, bytes));
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.0.try_grow(reservation, weighed(reservation, bytes))
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}
