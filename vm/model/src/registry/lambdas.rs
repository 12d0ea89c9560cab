//! What a lambda is known by, since it has no name.
//!
//! A snapshot is restored into the same text, so there a hash of the lambda's own text is enough. A reload
//! pairs the lambdas of each declaration with those of its edited version, by the rule for waits.

use std::sync::Arc;

use foldhash::HashMap;

use super::Registry;
use crate::bytecode::{Version, WaitLandmarks, pair_waits};
use crate::name::Name;
use crate::types::FunctionId;

/// A lambda's place in the text.
pub struct Lambda {
    /// The declaration that it stands in, such as `Hero.BeginPlay`.
    pub within: Name,
    /// Its name in snapshots and in the host's delegates. No other function of the program has it.
    pub key: Arc<str>,
    /// How many of its first parameters are copies of locals.
    pub copies: usize,
    pub landmarks: WaitLandmarks,
    /// A hash of each statement of that declaration.
    pub statement_hashes: Arc<[u64]>,
}

impl Lambda {
    /// Every key has this, and no name can.
    pub const MARK: char = '#';
}

/// The lambdas of one declaration.
type Group<'a> = Vec<&'a Lambda>;

fn by_declaration(lambdas: &[Arc<Lambda>]) -> HashMap<&Name, Group<'_>> {
    let mut groups = HashMap::<_, Group<'_>>::default();
    for lambda in lambdas {
        groups.entry(&lambda.within).or_default().push(lambda);
    }
    groups
}

fn version<'a>(group: &Group<'a>) -> Version<'a> {
    let waits = group.iter().map(|lambda| &lambda.landmarks).collect();
    Version { statements: &group[0].statement_hashes, waits }
}

impl Registry {
    /// Gives a function its place in the text.
    pub fn describe_lambda(&mut self, id: FunctionId, lambda: Lambda) {
        self.lambdas.insert(lambda.key.clone(), id);
        self[id].lambda = Some(Arc::new(lambda));
    }

    /// The lambda of this program that has this key.
    pub fn lambda_with_key(&self, key: &str) -> Option<FunctionId> {
        self.lambdas.get(key).copied()
    }

    /// What has become of a lambda of an earlier program.
    pub fn lambda_succeeding(&self, key: &str) -> Option<FunctionId> {
        self.lambda_successors.get(key).copied()
    }

    /// All the program's lambdas.
    pub fn all_lambdas(&self) -> Vec<Arc<Lambda>> {
        self.function_ids().filter_map(|id| self[id].lambda.clone()).collect()
    }

    /// What has become of each lambda of another program, by its key.
    pub fn successors_of(&self, earlier: &[Arc<Lambda>]) -> HashMap<Arc<str>, FunctionId> {
        let own = if earlier.is_empty() { Vec::new() } else { self.all_lambdas() };
        let groups = by_declaration(&own);
        let mut pairs = HashMap::default();
        for (within, old) in by_declaration(earlier) {
            let renamed = || {
                let function = self.function_once_called(within, false).ok()?;
                groups.get(&Name::new(&self.qualified_name(function)))
            };
            let Some(new) = groups.get(within).or_else(renamed) else { continue };
            for (lambda, position) in old.iter().zip(pair_waits(&version(&old), &version(new))) {
                let successor =
                    position.and_then(|position| self.lambda_with_key(&new[position].key));
                pairs.extend(successor.map(|id| (lambda.key.clone(), id)));
            }
        }
        pairs
    }

    /// Finds the lambdas of the program that this one replaces, and of those before it.
    pub fn follow_lambdas(&mut self, earlier: &Self) {
        let pairs = self.successors_of(&earlier.all_lambdas());
        let mut successors = HashMap::default();
        // A key of the last program counts over an older one, also if its lambda is gone.
        for (key, old) in earlier.lambda_successors.iter().chain(&earlier.lambdas) {
            match earlier[*old].lambda.as_ref().and_then(|old| pairs.get(&old.key)) {
                Some(new) => successors.insert(key.clone(), *new),
                None => successors.remove(key),
            };
        }
        self.lambda_successors = successors;
    }
}
