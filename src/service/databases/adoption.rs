//! Recognises a prebuilt database: files in one folder that share a prefix.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::{Context, ensure};

use crate::{
    catalog::Adoption,
    model::{Name, text},
};

pub struct Adopted {
    pub format: Name,
    pub prefix: String,
    pub files: Vec<String>,
}

/// The formats of the one database that `named` is the prefix or a file of, or else of the folder's only one.
pub fn find(
    folder: &Path,
    named: Option<&str>,
    exactly: bool,
    adoptions: &[&Adoption],
) -> anyhow::Result<Vec<Adopted>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("can't list {}", folder.display()))?;
    let names: BTreeSet<String> =
        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    let listings = Vec::from_iter(adoptions.iter().map(|adoption| Listing {
        folder,
        names: &names,
        adoption,
    }));
    let all = Vec::from_iter(listings.iter().flat_map(|listing| {
        listing.prefixes(named, exactly).into_iter().map(move |prefix| (listing, prefix))
    }));
    // Volumes and header files have markers of their own, but belong to a shorter prefix.
    let is_part = |(listing, prefix): &&(&Listing, String)| {
        let marker =
            format!("{prefix}{}", listing.adoption.markers.last().map_or("", String::as_str));
        all.iter().any(|(owner, other)| other.len() < prefix.len() && owner.owns(other, &marker))
    };
    let found = Vec::from_iter(
        all.iter().filter(|found| !is_part(found) && found.0.marker(&found.1).is_some()),
    );
    let prefixes = Vec::from_iter(BTreeSet::from_iter(found.iter().map(|(_, prefix)| prefix)));
    ensure!(
        prefixes.len() < 2,
        "it holds several databases: {}. Name one, as FOLDER/PREFIX",
        text::some_of(&prefixes)
    );
    let adopt = |(listing, prefix): &(&Listing, String)| {
        Ok(Adopted {
            format: listing.adoption.format.clone(),
            files: listing.files(prefix)?,
            prefix: prefix.clone(),
        })
    };
    found.into_iter().map(adopt).collect()
}

/// A folder's file names, as one manifest's `adopt` section reads them.
struct Listing<'a> {
    folder: &'a Path,
    names: &'a BTreeSet<String>,
    adoption: &'a Adoption,
}

impl Listing<'_> {
    fn owns(&self, prefix: &str, name: &str) -> bool {
        name.strip_prefix(prefix).is_some_and(|rest| self.adoption.files.is_match(rest))
    }

    /// The start of the prefix's marker file, if it has a true one.
    fn marker(&self, prefix: &str) -> Option<Vec<u8>> {
        let mut markers = self.adoption.markers.iter().map(|ending| format!("{prefix}{ending}"));
        let path = self.folder.join(markers.find(|name| self.names.contains(name))?);
        let mut head = Vec::new();
        path.is_file()
            .then(|| File::open(&path))?
            .ok()?
            .take(1 << 20)
            .read_to_end(&mut head)
            .ok()?;
        head.starts_with(&self.adoption.starts_with).then_some(head)
    }

    /// The databases that `named` is the prefix or a file of, or else all of the folder's.
    fn prefixes(&self, named: Option<&str>, exactly: bool) -> Vec<String> {
        let marked = |name: &'_ String| {
            let mut endings = self.adoption.markers.iter();
            endings.find_map(|ending| name.strip_suffix(ending.as_str()).map(str::to_owned))
        };
        let mut prefixes: Vec<String> = self.names.iter().filter_map(marked).collect();
        prefixes.retain(|prefix| {
            named.is_none_or(|name| name == prefix || !exactly && self.owns(prefix, name))
        });
        prefixes.sort();
        prefixes.dedup();
        prefixes
    }

    fn files(&self, prefix: &str) -> anyhow::Result<Vec<String>> {
        let mut prefixes = vec![prefix.to_owned()];
        let mut next = 0;
        while let Some((prefix, includes)) = prefixes.get(next).zip(self.adoption.includes.as_ref())
        {
            let marker = self.marker(prefix).with_context(|| format!("it includes {prefix}, which is not in the same folder. Link that one's files in, and name it without a path"))?;
            let marker = String::from_utf8_lossy(&marker).into_owned();
            let lists = includes.captures_iter(&marker).filter_map(|captures| captures.get(1));
            for included in lists.flat_map(|list| list.as_str().split_whitespace()) {
                let included = included.trim_matches('"').to_owned();
                if !prefixes.contains(&included) {
                    prefixes.push(included);
                }
            }
            next += 1;
        }
        let owned =
            self.names.iter().filter(|name| prefixes.iter().any(|prefix| self.owns(prefix, name)));
        Ok(owned.filter(|name| !self.folder.join(name).is_dir()).cloned().collect())
    }
}
