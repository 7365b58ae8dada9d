//! An OIDC issuer and a certificate authority. Neither shares code with the server's checks.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::KeySize,
    signature::{
        ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
    },
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::{Lab, peer::Peer};

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub enum Key {
    Rsa(RsaKeyPair),
    Ec(EcdsaKeyPair),
}

impl Key {
    pub fn rsa() -> Self {
        Self::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap())
    }

    pub fn ec() -> Self {
        Self::Ec(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn public(&self, id: &str) -> Value {
        match self {
            Self::Rsa(pair) => {
                let (n, e) = (pair.public_key().modulus(), pair.public_key().exponent());
                let [n, e] =
                    [n.big_endian_without_leading_zero(), e.big_endian_without_leading_zero()]
                        .map(encode);
                json!({"kty": "RSA", "kid": id, "use": "sig", "n": n, "e": e})
            }
            Self::Ec(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "kid": id, "crv": "P-256", "x": encode(x), "y": encode(y)})
            }
        }
    }

    pub fn sign(&self, id: &str, claims: &Value) -> String {
        let algorithm = if matches!(self, Self::Rsa(_)) { "RS256" } else { "ES256" };
        let text = unsigned(&json!({"alg": algorithm, "kid": id}), claims);
        let signature = match self {
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature)
                    .unwrap();
                encode(signature)
            }
            Self::Ec(pair) => encode(pair.sign(&SystemRandom::new(), text.as_bytes()).unwrap()),
        };
        format!("{text}.{signature}")
    }
}

pub fn unsigned(header: &Value, claims: &Value) -> String {
    format!("{}.{}", encode(header.to_string()), encode(claims.to_string()))
}

pub struct Issuer {
    pub peer: Peer,
    pub keys: Arc<Mutex<Value>>,
}

impl Issuer {
    pub fn start(keys: Value) -> Self {
        let keys = Arc::new(Mutex::new(keys));
        let published = keys.clone();
        let peer = Peer::start(move |url| {
            let answer = match url.strip_suffix("/.well-known/openid-configuration") {
                Some(issuer) => json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")}),
                None => json!({"keys": *published.lock().unwrap()}),
            };
            (200, answer.to_string())
        });
        Self { peer, keys }
    }

    pub fn settings(&self) -> String {
        format!("oidc: {{issuer: '{}', audience: fumehood}}\n", self.peer.url)
    }

    /// Sound claims for `ada`, with `changes` over them. A null takes one out.
    pub fn claims(&self, changes: Value) -> Value {
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({"iss": self.peer.url, "aud": ["other", "fumehood"], "sub": "ada", "iat": now, "exp": now + 3600});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }
}

pub const TLS: &str = "tls: {certificate: chain.pem, key: key.pem}\n";

/// Gives the server a certificate from a new authority, and has the lab's commands trust that alone.
pub fn certify(lab: &mut Lab) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "a test's authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    fs::write(lab.home.join("chain.pem"), certificate.pem()).unwrap();
    fs::write(lab.home.join("key.pem"), key.serialize_pem()).unwrap();
    fs::write(lab.elsewhere("authority.pem"), authority.pem()).unwrap();
    lab.env.push(("SSL_CERT_FILE", lab.elsewhere("authority.pem").display().to_string()));
}
