//! JWTs from the institute's OIDC issuer, checked against the keys that it publishes.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, ensure};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header, Validation,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use crate::{
    host::{blocking, http::agent_for},
    model::{Claims, Refusal, Url, User},
    policy::Oidc,
};

/// A key that the issuer withdraws stops working within this time.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// While the issuer is away, the last keys serve this long.
const KEEP_AT_MOST: Duration = Duration::from_secs(24 * 3600);
/// Anyone can name an unknown key, and that mustn't flood the issuer.
const BETWEEN_FETCHES: Duration = Duration::from_secs(1);
/// For an issuer whose clock is ahead. An expired JWT gets none of it.
const SKEW_SECONDS: u64 = 60;

pub struct Issuer {
    settings: Oidc,
    keys: Mutex<Option<(Arc<Vec<Key>>, Instant)>>,
    /// When the last fetch began. It is held through each.
    fetching: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Clone)]
struct Key {
    id: Option<String>,
    key: DecodingKey,
}

impl Issuer {
    pub fn new(settings: Oidc) -> Self {
        Self { settings, keys: Mutex::default(), fetching: Default::default() }
    }

    /// The inner error is the JWT's fault, and the outer one the issuer's.
    pub async fn verify(&self, token: &str) -> Result<Result<(User, Claims), String>, Refusal> {
        let Ok(header) = jsonwebtoken::decode_header(token) else {
            return Ok(Err("it is not a signed JWT".into()));
        };
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = SKEW_SECONDS;
        validation.reject_tokens_expiring_in_less_than = SKEW_SECONDS;

        let mut problem = "none of the issuer's keys signed it".to_owned();
        for Key { key, .. } in self.keys_for(&header).await? {
            match jsonwebtoken::decode::<Value>(token, &key, &validation)
                .map_err(|error| error.into_kind())
            {
                Ok(verified) => return Ok(self.read(&verified.claims)),
                Err(ErrorKind::ExpiredSignature) => problem = "it has expired".into(),
                Err(ErrorKind::ImmatureSignature) => problem = "it isn't valid yet".into(),
                Err(ErrorKind::InvalidIssuer) => problem = "it names another issuer".into(),
                Err(ErrorKind::InvalidAudience) => problem = "it is for another audience".into(),
                Err(ErrorKind::MissingRequiredClaim(name)) => {
                    problem = format!("it has no `{name}`")
                }
                Err(_) => {}
            }
        }
        Ok(Err(problem))
    }

    fn read(&self, claims: &Value) -> Result<(User, Claims), String> {
        let Oidc { user_claim, groups_claim, .. } = &self.settings;
        let user = claims[user_claim].as_str().and_then(User::of_subject);
        let user = user.ok_or_else(|| format!("it has no `{user_claim}`"))?;
        if user_claim == "email"
            && claims
                .get("email_verified")
                .is_some_and(|verified| verified != true && verified != "true")
        {
            return Err("its email address isn't verified".into());
        }
        let nested = || groups_claim.split('.').fold(claims, |value, name| &value[name]);
        let groups = claims.get(groups_claim).unwrap_or_else(nested);
        // Some issuers give a single group without its list.
        let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
        let groups = groups.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        let issued_at =
            claims["iat"].as_f64().or(claims["exp"].as_f64()).unwrap_or_default() as i64;
        Ok((user, Claims { groups, issued_at }))
    }

    /// The keys that may have signed it, and their age. `None` if the issuer's aren't known.
    fn known(&self, header: &Header) -> Option<(Vec<Key>, Duration)> {
        let (keys, fetched_at) = self.keys.lock().unwrap().clone()?;
        let fits = |key: &&Key| {
            key.key.family() == header.alg.family()
                && (header.kid.is_none() || header.kid == key.id)
        };
        let age = fetched_at.elapsed();
        (age < KEEP_AT_MOST).then(|| (keys.iter().filter(fits).cloned().collect(), age))
    }

    async fn keys_for(&self, header: &Header) -> Result<Vec<Key>, Refusal> {
        let asked_at = Instant::now();
        let turn = match self.known(header).filter(|(keys, _)| !keys.is_empty()) {
            Some((keys, age)) if age < REFRESH_AFTER => return Ok(keys),
            // One request waits for the new keys, and the others go by the old.
            Some(_) => self.fetching.try_lock().ok(),
            None => Some(self.fetching.lock().await),
        };
        if let Some(mut last) = turn
            && last.is_none_or(|began| began < asked_at)
        {
            sleep_until(last.map_or(asked_at, |began| began + BETWEEN_FETCHES)).await;
            *last = Some(Instant::now());
            if let Err(error) = self.fetch().await {
                tracing::warn!("can't get the OIDC issuer's keys: {error:#}");
            }
        }
        let unknown =
            || Refusal::unavailable("The OIDC issuer's keys can't be fetched. Tell an admin.");
        self.known(header).map(|(keys, _)| keys).ok_or_else(unknown)
    }

    /// Returns how many keys it has.
    pub async fn fetch(&self) -> anyhow::Result<usize> {
        let issuer = self.settings.issuer.clone();
        let keys = Arc::new(blocking(move || published_keys(&issuer)).await?);
        *self.keys.lock().unwrap() = Some((keys.clone(), Instant::now()));
        Ok(keys.len())
    }
}

fn published_keys(issuer: &Url) -> anyhow::Result<Vec<Key>> {
    let discovery = get(&format!(
        "{}/.well-known/openid-configuration",
        issuer.as_str().trim_end_matches('/')
    ))?;
    ensure!(
        discovery["issuer"] == issuer.as_str(),
        "it calls itself {}, and `oidc.issuer` must be exactly that",
        discovery["issuer"]
    );
    let set = get(discovery["jwks_uri"].as_str().context("it names no jwks_uri")?)?;
    // A set may hold kinds of key that aren't known here. A published secret proves nothing.
    let signing = |jwk: &Value| {
        let jwk: Jwk = serde_json::from_value(jwk.clone()).ok()?;
        let key =
            DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        (jwk.common.public_key_use != Some(PublicKeyUse::Encryption))
            .then_some(Key { id: jwk.common.key_id, key })
    };
    Ok(set["keys"]
        .as_array()
        .context("its key set has no keys")?
        .iter()
        .filter_map(signing)
        .collect())
}

fn get(address: &str) -> anyhow::Result<Value> {
    let get = || {
        let url: Url = address.parse().map_err(anyhow::Error::msg)?;
        ensure!(url.is_private(), "expected an https:// address");
        let mut answer = agent_for(&url, Some(Duration::from_secs(10))).get(address).call()?;
        ensure!(answer.status().is_success(), "it answers {}", answer.status());
        Ok(serde_json::from_slice(&answer.body_mut().read_to_vec()?)?)
    };
    get().with_context(|| address.to_owned())
}
