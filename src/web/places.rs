//! How many connections each peer may hold, so that none can use up the server's descriptors.

use std::{collections::HashMap, hash::Hash, sync::Arc};

const MOST_FOR_ONE: usize = 500;
const MOST_FOR_ALL: usize = 10_000;

/// Held until its connection ends.
pub struct Place {
    _counted: [Arc<()>; 2],
}

/// By uid or by address.
pub struct Places<Peer> {
    all: Arc<()>,
    each: HashMap<Peer, Arc<()>>,
}

impl<Peer: Eq + Hash> Places<Peer> {
    pub fn new() -> Self {
        Self { all: Arc::default(), each: HashMap::new() }
    }

    pub fn take(&mut self, peer: Peer) -> Option<Place> {
        if self.each.len() >= 2 * MOST_FOR_ALL {
            self.each.retain(|_, held| Arc::strong_count(held) > 1);
        }
        let own = self.each.entry(peer).or_default();
        let has_room =
            Arc::strong_count(own) <= MOST_FOR_ONE && Arc::strong_count(&self.all) <= MOST_FOR_ALL;
        has_room.then(|| Place { _counted: [own.clone(), self.all.clone()] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_at_its_limit_keeps_no_other_out() {
        let mut places = Places::new();
        let mut held: Vec<Place> = std::iter::from_fn(|| places.take(1)).collect();
        assert_eq!((held.len(), places.take(2).is_some()), (MOST_FOR_ONE, true));
        held.pop();
        assert!(places.take(1).is_some());
    }
}
