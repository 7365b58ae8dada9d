//! JWTs from a test's own issuer.

use aws_lc_rs::hmac;
use serde_json::{Value, json};

use crate::{
    lab::{
        Client, Lab, agent, assert_failure, assert_has, column,
        credentials::{Issuer, Key, encode, unsigned},
        id,
    },
    mcp::STATELESS,
};

#[test]
fn expired_unsigned_wrongly_signed_and_wrong_audience_jwts_get_401() {
    let key = Key::rsa();
    let secret =
        json!({"kty": "oct", "kid": "shared", "k": encode("a secret that anyone can fetch")});
    let issuer = Issuer::start(json!([{"kty": "new"}, secret, key.public("a")]));
    let lab = Lab::with(&issuer.settings());
    let (now, sound) = (jiff::Timestamp::now().as_second(), issuer.claims(json!({})));
    let signed = |changes| key.sign("a", &issuer.claims(changes));
    assert_eq!(lab.http_status(&signed(json!({})), None), 200);
    assert_eq!(lab.http_status(&signed(json!({"nbf": now + 20})), None), 200);

    let by_secret = |id: &str, secret: &str| {
        let text = unsigned(&json!({"alg": "HS256", "kid": id}), &sound);
        format!(
            "{text}.{}",
            encode(hmac::sign(
                &hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
                text.as_bytes()
            ))
        )
    };
    let others_signature = signed(json!({"sub": "ben"})).rsplit_once('.').unwrap().1.to_owned();
    let header = json!({"alg": "RS256", "kid": "a"});
    for (token, words) in [
        (signed(json!({"exp": now - 2})), "it has expired"),
        (signed(json!({"exp": null})), "no `exp`"),
        (signed(json!({"nbf": now + 600})), "isn't valid yet"),
        (signed(json!({"aud": "other"})), "another audience"),
        (signed(json!({"aud": null})), "no `aud`"),
        (signed(json!({"iss": "https://other.example"})), "another issuer"),
        (signed(json!({"sub": null})), "no `sub`"),
        (unsigned(&json!({"alg": "none"}), &sound) + ".", "not a signed JWT"),
        (unsigned(&header, &sound) + ".", "none of the issuer's keys"),
        (format!("{}.{others_signature}", unsigned(&header, &sound)), "none of the issuer's keys"),
        (Key::rsa().sign("a", &sound), "none of the issuer's keys"),
        (by_secret("a", &key.public("a").to_string()), "none of the issuer's keys"),
        (by_secret("shared", "a secret that anyone can fetch"), "none of the issuer's keys"),
    ] {
        assert_eq!(lab.http_status(&token, None), 401, "{words}");
        assert_has(&lab.get("/metrics", &token).1, words);
    }
}

#[test]
fn a_jwt_whose_subject_is_ada_is_not_the_local_user_ada() {
    let key = Key::ec();
    let issuer = Issuer::start(json!([key.public("a")]));
    let lab = Lab::with(&issuer.settings());
    let tool = lab.script_tool("true", json!({}));
    let jwt = |subject: &str| key.sign("a", &issuer.claims(json!({"sub": subject})));
    let own_job = lab.client().run(&tool, json!({}));
    let owner = column(&lab.json(&["audit"])["audit"], "user").remove(0);
    for (name, job) in
        [("ada", lab.http_client("ada", STATELESS).run(&tool, json!({}))), (&owner, own_job)]
    {
        let mut namesake = Client::http(&lab.url(), &jwt(name), STATELESS);
        assert_failure(&namesake.status(id(&job)), "not_found", "no task");
        assert_failure(&namesake.run(&tool, json!({})), "forbidden", "policy");
        assert_eq!(lab.get("/metrics", &jwt(name)).0, 403);
    }

    let mut ada = Client::http(&lab.url(), &jwt("ada"), STATELESS);
    lab.set_policy("groups: {lab: {members: [ada]}}");
    assert_failure(&ada.run(&tool, json!({})), "forbidden", "policy");
    lab.set_policy("groups: {lab: {members: ['oidc:ada']}}");
    assert_eq!(ada.run(&tool, json!({}))["state"], "succeeded");
    lab.ok(&["user", "disable", "oidc:ada"]);
    assert_eq!(lab.http_status(&jwt("ada"), None), 401);
}

#[test]
fn the_newest_groups_claim_decides_and_lasts_across_a_restart() {
    let key = Key::ec();
    let issuer = Issuer::start(json!([key.public("a")]));
    let mut lab = Lab::with(&issuer.settings().replace('}', ", groups_claim: realm.roles}"));
    lab.set_policy("groups: {lab: {members: ['oidc-group:Folding Lab']}}");
    let tool = lab.script_tool("true", json!({}));
    let client = |lab: &Lab, issued_at: i64, roles: Value| {
        let claims = issuer.claims(json!({"iat": issued_at, "realm": {"roles": roles}}));
        Client::http(&lab.url(), &key.sign("a", &claims), STATELESS)
    };
    lab.ok(&["drain"]);
    let queued = client(&lab, 1, json!(["other", "Folding Lab"])).submit(&tool, json!({}));
    lab.stop();
    lab.start();
    lab.ok(&["resume"]);
    crate::lab::until("it has run with no new JWT", || {
        lab.json(&["audit", "--job", &queued, "--event", "succeeded"])["audit"] != json!([])
    });
    assert_eq!(client(&lab, 2, json!("Folding Lab")).run(&tool, json!({}))["state"], "succeeded");
    for (issued_at, roles) in [(3, json!(["other"])), (2, json!(["Folding Lab"]))] {
        assert_failure(
            &client(&lab, issued_at, roles).run(&tool, json!({})),
            "forbidden",
            "policy",
        );
    }
}

#[test]
fn a_new_key_works_at_once_and_the_one_that_it_replaced_stops() {
    let (old, new) = (Key::ec(), Key::ec());
    let issuer = Issuer::start(json!([old.public("old")]));
    let lab = Lab::with(&issuer.settings());
    let status = |key: &Key, id| lab.http_status(&key.sign(id, &issuer.claims(json!({}))), None);
    assert_eq!([(); 5].map(|()| status(&old, "old")), [200; 5]);
    assert_eq!(issuer.peer.bodies().len(), 2, "the keys are fetched once");
    *issuer.keys.lock().unwrap() = json!([new.public("new")]);
    assert_eq!([status(&new, "new"), status(&old, "old")], [200, 401]);
    assert_has(
        &String::from_utf8(lab.command(&["doctor"]).output().unwrap().stdout).unwrap(),
        "keys were fetched: 1",
    );
}

#[test]
fn clients_are_pointed_to_the_issuer_only_where_there_is_one() {
    const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
    let challenge = |lab: &Lab| {
        let answer = agent().post(lab.url()).send("{}").unwrap();
        answer.headers()["www-authenticate"].to_str().unwrap().to_owned()
    };
    let plain = Lab::new();
    assert_eq!(
        (plain.get(METADATA, "").0, &*challenge(&plain)),
        (404, r#"Bearer realm="fumehood""#)
    );

    let absent = crate::lab::peer::Peer::start(|_| (500, String::new()));
    let lab = Lab::with(&format!(
        "public_url: https://gpu.example\noidc: {{issuer: '{}', audience: a}}",
        absent.url
    ));
    assert_has(&challenge(&lab), &format!(r#"resource_metadata="https://gpu.example{METADATA}""#));
    let metadata: Value = serde_json::from_str(&lab.get(METADATA, "").1).unwrap();
    assert_eq!(
        [&metadata["resource"], &metadata["authorization_servers"][0]],
        ["https://gpu.example/mcp", &absent.url]
    );
    // An issuer that is down is not the JWT's fault, and tokens go on working.
    assert_eq!(lab.http_status(&Key::ec().sign("a", &json!({})), None), 503);
    assert_eq!(lab.http_status(&lab.token("ada"), None), 200);
}
