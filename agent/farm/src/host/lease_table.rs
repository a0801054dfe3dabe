//! Records which phones are reserved and which leases are active. This module does no I/O.

use std::collections::HashMap;

/// The host's bookkeeping. It is generic over the reservation `R` and the lease `L`, so that tests need no phone.
pub(super) struct LeaseTable<R, L> {
    /// The reservations, by serial. A phone is reserved from before its lease starts until after it has ended.
    reservations: HashMap<String, R>,
    /// The active leases, by id.
    leases: HashMap<String, L>,
    /// Every phone that has ever been reserved, with the most recent last.
    usage_order: Vec<String>,
}

impl<R, L> LeaseTable<R, L> {
    pub fn new() -> Self {
        Self { reservations: HashMap::new(), leases: HashMap::new(), usage_order: Vec::new() }
    }

    pub fn is_reserved(&self, serial: &str) -> bool {
        self.reservations.contains_key(serial)
    }

    /// Returns false if the phone is already in the table, or if `acquire` cannot get its reservation.
    pub fn try_reserve(&mut self, serial: &str, acquire: impl FnOnce() -> Option<R>) -> bool {
        if self.is_reserved(serial) {
            return false;
        }
        let Some(reservation) = acquire() else { return false };
        self.reservations.insert(serial.to_owned(), reservation);
        self.usage_order.retain(|other| other != serial);
        self.usage_order.push(serial.to_owned());
        true
    }

    pub fn unreserve(&mut self, serial: &str) {
        self.reservations.remove(serial);
    }

    pub fn insert_lease(&mut self, id: &str, lease: L) {
        self.leases.insert(id.to_owned(), lease);
    }

    /// Removes a lease together with its phone's reservation.
    pub fn remove_lease(&mut self, id: &str, serial: &str) {
        self.leases.remove(id);
        self.unreserve(serial);
    }

    pub fn lease(&self, id: &str) -> Option<&L> {
        self.leases.get(id)
    }

    pub fn lease_count(&self) -> usize {
        self.leases.len()
    }

    /// Chooses the phones to offer, sorted by serial. An empty `allowed` allows every phone.
    ///
    /// Reserved phones count first towards `max_phones`, so that plugging in a phone cannot raise the number lent.
    pub fn select_offered(
        &self,
        mut online: Vec<String>,
        allowed: &[String],
        max_phones: Option<usize>,
    ) -> Vec<String> {
        online.retain(|serial| allowed.is_empty() || allowed.contains(serial));
        online.sort_by_cached_key(|serial| (!self.is_reserved(serial), serial.clone()));
        online.truncate(max_phones.unwrap_or(usize::MAX));
        online.sort();
        online
    }

    /// Puts the phones that were never used first, followed by the others from least to most recently used.
    pub fn sort_by_last_use(&self, serials: &mut [String]) {
        serials.sort_by_key(|serial| self.usage_order.iter().position(|used| used == serial));
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    fn serials(letters: &str) -> Vec<String> {
        letters.chars().map(String::from).collect()
    }

    fn table_with_reserved(letters: &str) -> LeaseTable<(), ()> {
        let mut table = LeaseTable::new();
        for serial in serials(letters) {
            table.unreserve(&serial);
            assert!(table.try_reserve(&serial, || Some(())));
        }
        table
    }

    #[test]
    fn a_phone_has_one_lease_at_a_time() {
        let reservation = Rc::new(());
        let mut table = LeaseTable::new();
        assert!(!table.try_reserve("A", || None));
        assert!(table.try_reserve("A", || Some(reservation.clone())));
        assert!(!table.try_reserve("A", || Some(reservation.clone())));
        table.insert_lease("id", "lease");
        assert_eq!((table.lease("id"), table.lease("other"), table.lease_count()), (Some(&"lease"), None, 1));

        table.remove_lease("id", "A");
        assert_eq!((table.lease("id"), table.lease_count()), (None, 0));
        assert_eq!(Rc::strong_count(&reservation), 1);
        assert!(table.try_reserve("A", || Some(reservation)));
    }

    #[test]
    fn the_offered_phones_respect_the_allowed_list_and_the_limit() {
        let check = |reserved: &str, allowed: &str, max_phones: Option<usize>, expected: &str| {
            let offered =
                table_with_reserved(reserved).select_offered(serials("CAB"), &serials(allowed), max_phones);
            assert_eq!(offered, serials(expected));
        };
        check("", "", None, "ABC");
        check("", "CBD", None, "BC");
        check("", "", Some(2), "AB");
        check("C", "", Some(1), "C");
        check("C", "", Some(2), "AC");
    }

    #[test]
    fn the_phone_that_has_been_idle_longest_comes_first() {
        let check = |used_in_order: &str, expected: &str| {
            let mut candidates = serials("ABC");
            table_with_reserved(used_in_order).sort_by_last_use(&mut candidates);
            assert_eq!(candidates, serials(expected));
        };
        check("", "ABC");
        check("A", "BCA");
        check("CAB", "CAB");
        check("ABCA", "BCA");
    }
}
