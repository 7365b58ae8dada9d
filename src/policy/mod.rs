//! What the admin has decided: `policy.yaml`, and the server's settings.

mod settings;

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    formats::{
        resources::ResourceRequest,
        yaml::{Document, Fault, FileError},
    },
    model::{Name, text},
};
pub use settings::{GpuChoice, InputRoot, Listen, Settings};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// By manifest name.
    #[serde(default)]
    tools: BTreeMap<Name, ResourceRequest>,
}

impl Policy {
    pub fn read(document: &Document, manifests: &[&Name]) -> Result<Self, FileError> {
        let policy: Self = document.parse()?.unwrap_or_default();
        policy.check(manifests).map_err(|fault| document.error(fault))?;
        Ok(policy)
    }

    fn check(&self, manifests: &[&Name]) -> Result<(), Fault> {
        for (name, resources) in &self.tools {
            let at = ["tools", name.as_str()];
            if !manifests.contains(&name) {
                let known = text::list(manifests);
                return Err(Fault::new(&at, format!("expected one of {known}")));
            }
            resources.check(&at)?;
        }
        Ok(())
    }

    pub fn resources(&self, manifest: &Name, asked: ResourceRequest) -> ResourceRequest {
        self.tools.get(manifest).map_or(asked, |given| given.or(asked))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Policy, String> {
        let document = Document::new("policy.yaml", text.as_bytes());
        Policy::read(&document, &[&"hmmer".parse().unwrap()]).map_err(|error| error.to_string())
    }

    #[test]
    fn a_policy_overrides_only_what_it_names() {
        let asked = ResourceRequest { cpus: Some(4.0), ..Default::default() };
        let policy = read("tools:\n  hmmer: {memory: 32GiB}").unwrap();
        let resources = policy.resources(&"hmmer".parse().unwrap(), asked).resolve(8000, false);
        assert_eq!((resources.memory, resources.millicpus), (32 << 30, 4000));
    }

    #[test]
    fn a_misspelt_tool_or_a_missing_cap_is_an_error() {
        assert_eq!(
            read("tools:\n  hmer: {}").unwrap_err(),
            "policy.yaml:2: tools.hmer: expected one of hmmer"
        );
        for limit in
            ["memory: 0", "memory: 32", "cpus: 0", "processes: 0", "disk: 0", "timeout: 0s"]
        {
            let error = read(&format!("tools:\n  hmmer:\n    {limit}")).unwrap_err();
            assert!(error.starts_with("policy.yaml:3: "), "{error}");
        }
    }
}
