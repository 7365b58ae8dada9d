//! The policy, with what is known of each person: together they decide who may do what.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::{Policy, Rights};
use crate::model::{Claims, User};

pub struct Roster {
    pub policy: Arc<Policy>,
    /// Root, and the Unix user whose server this is.
    pub owners: [User; 2],
    /// With the time at which the last of their tokens expires.
    pub token_holders: HashMap<User, Timestamp>,
    pub claims: HashMap<User, Claims>,
}

impl Roster {
    pub fn is_admin(&self, user: &User) -> bool {
        self.owners.contains(user) || self.policy.admins.contains(user)
    }

    /// For a request. With no groups, reaching the socket or having a JWT is not enough.
    pub fn rights_to_ask(&self, user: &User) -> Rights {
        let holds_token =
            self.token_holders.get(user).is_some_and(|until| Timestamp::now() < *until);
        match self.policy.has_groups()
            || self.is_admin(user)
            || holds_token
            || *user == User::server()
        {
            true => self.rights(user),
            false => Rights::NONE,
        }
    }

    /// For a job that was accepted.
    pub fn rights(&self, user: &User) -> Rights {
        self.policy.rights(user, self.claims.get(user).map_or(&[], |claims| &claims.groups))
    }
}
