use std::collections::HashMap;

use axum::http::{HeaderMap, Method, StatusCode};
use chrono::{TimeDelta, Utc};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;
use crate::{StoreClient, StoreError};

const BASE_PROFILE: &str = "[profile base]\naws_access_key_id = BASE\naws_secret_access_key = base-secret\n";
const ROLE: &str = "[default]\nrole_arn = arn:aws:iam::1:role/qa\nsource_profile = base\n";

/// A profile file and some variables. Nothing is read from the real environment or home folder.
struct Environment {
    folder: TempDir,
    variables: HashMap<String, String>,
}

impl Environment {
    fn new(config: &str, variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("config");
        std::fs::write(&file, config.replace("{print}", &print_command(&folder))).unwrap();
        let file = file.to_str().unwrap();
        let files = [("AWS_CONFIG_FILE", file), ("AWS_SHARED_CREDENTIALS_FILE", file)];
        let all = files.iter().chain(variables).map(|(name, value)| (name.to_string(), value.to_string()));
        Self { variables: all.collect(), folder }
    }

    fn lookup(&self) -> impl Fn(&str) -> Option<String> {
        |name| self.variables.get(name).cloned()
    }

    fn provider(&self) -> CachingProvider {
        CachingProvider::new(AwsSettings::load(&self.lookup()).unwrap().credential_source().unwrap().unwrap())
    }

    /// Sets what the command `{print}` prints.
    fn set_process_output(&self, json: &str) {
        std::fs::write(self.folder.path().join("process output.json"), json).unwrap();
    }
}

fn print_command(folder: &TempDir) -> String {
    let program = if cfg!(windows) { "cmd /c type" } else { "cat" };
    format!("{program} \"{}\"", folder.path().join("process output.json").display())
}

struct Request {
    authorization: String,
    token: Option<String>,
    encryption: Option<String>,
    kms_key: Option<String>,
    form: HashMap<String, String>,
}

/// Serves STS and a bucket that holds an empty team store, on loopback.
#[derive(Default)]
struct MockAws {
    requests: Mutex<Vec<Request>>,
    sts_failure: Mutex<Option<(StatusCode, &'static str)>>,
}

impl MockAws {
    async fn start() -> (Arc<Self>, String) {
        let mock = Arc::new(Self::default());
        let served = mock.clone();
        let handler = move |method: Method, headers: HeaderMap, body: String| async move {
            let (status, body) = served.answer(&method, &headers, &body);
            (status, [("etag", "1")], body)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        (mock, url)
    }

    fn answer(&self, method: &Method, headers: &HeaderMap, body: &str) -> (StatusCode, String) {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
        let mut requests = self.requests.lock();
        requests.push(Request {
            authorization: header("authorization").unwrap(),
            token: header("x-amz-security-token"),
            encryption: header("x-amz-server-side-encryption"),
            kms_key: header("x-amz-server-side-encryption-aws-kms-key-id"),
            form: url::form_urlencoded::parse(body.as_bytes()).into_owned().collect(),
        });
        if method == Method::GET {
            return (StatusCode::OK, r#"{"format": 1}"#.to_owned());
        }
        if let Some((status, code)) = *self.sts_failure.lock() {
            return (status, format!("<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"));
        }
        // Each answer is valid for an hour longer than the one before.
        let number = requests.len();
        let expiration = (Utc::now() + TimeDelta::hours(number as i64)).to_rfc3339();
        let credentials = format!(
            "<AccessKeyId>TEMP{number}</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>
             <SessionToken>\n token/{number}==\n</SessionToken><Expiration>{expiration}</Expiration>"
        );
        (
            StatusCode::OK,
            format!("<AssumeRoleResponse><Credentials>{credentials}</Credentials></AssumeRoleResponse>"),
        )
    }

    /// Returns the key id and the service of each request's signature.
    fn signers(&self) -> Vec<String> {
        let signer = |request: &Request| {
            let scope: Vec<_> =
                request.authorization.split_once("Credential=").unwrap().1.split('/').collect();
            format!("{} {}", scope[0], scope[3])
        };
        self.requests.lock().iter().map(signer).collect()
    }
}

#[tokio::test]
async fn the_bucket_is_reached_with_the_credentials_of_the_assumed_role() {
    let (sts, sts_url) = MockAws::start().await;
    let (bucket, bucket_url) = MockAws::start().await;
    let config =
        format!("{BASE_PROFILE}{ROLE}external_id = a&b\nrole_session_name = ci\nduration_seconds = 900\n");
    let variables = [("AWS_ENDPOINT_URL_STS", sts_url.as_str()), ("AWS_ENDPOINT_URL", &bucket_url)];
    StoreClient::open("s3://qa/runs", &Environment::new(&config, &variables).lookup(), false).await.unwrap();

    assert_eq!(sts.signers(), ["BASE sts"]);
    assert_eq!(bucket.signers(), ["TEMP1 s3"]);
    assert_eq!(bucket.requests.lock()[0].token.as_deref(), Some("token/1=="));
    let expected = [
        ("Action", "AssumeRole"),
        ("Version", "2011-06-15"),
        ("RoleArn", "arn:aws:iam::1:role/qa"),
        ("RoleSessionName", "ci"),
        ("ExternalId", "a&b"),
        ("DurationSeconds", "900"),
    ];
    assert_eq!(sts.requests.lock()[0].form, expected.map(|(name, value)| (name.into(), value.into())).into());
}

#[tokio::test]
async fn a_role_can_be_assumed_from_another_role_a_program_or_its_own_keys() {
    let middle = "[profile base]\nrole_arn = middle\nsource_profile = tool\n[profile tool]\ncredential_process = {print}\n";
    let own_keys = "[default]\nrole_arn = r\nsource_profile = default\naws_access_key_id = OWN\naws_secret_access_key = s\n";
    for (config, expected) in
        [(format!("{ROLE}{middle}"), &["TOOL sts", "TEMP1 sts"][..]), (own_keys.to_owned(), &["OWN sts"])]
    {
        let (sts, url) = MockAws::start().await;
        let environment = Environment::new(&config, &[("AWS_ENDPOINT_URL_STS", &url)]);
        environment.set_process_output(r#"{"Version": 1, "AccessKeyId": "TOOL", "SecretAccessKey": "s"}"#);
        environment.provider().credentials_at(Utc::now()).await.unwrap();
        assert_eq!(sts.signers(), expected);
    }
}

#[tokio::test]
async fn credentials_are_renewed_before_they_expire_and_outlast_a_failed_renewal() {
    let (sts, url) = MockAws::start().await;
    let provider =
        Environment::new(&format!("{BASE_PROFILE}{ROLE}"), &[("AWS_ENDPOINT_URL_STS", &url)]).provider();
    let key_after = async |minutes| {
        let keys = provider.credentials_at(Utc::now() + TimeDelta::minutes(minutes)).await;
        keys.ok().map(|keys| keys.key_id.clone())
    };
    for (minutes, expected) in [(0, "TEMP1"), (54, "TEMP1"), (56, "TEMP2"), (100, "TEMP2")] {
        assert_eq!(key_after(minutes).await.as_deref(), Some(expected), "after {minutes} minutes");
    }
    *sts.sts_failure.lock() = Some((StatusCode::FORBIDDEN, "AccessDenied"));
    assert_eq!(key_after(118).await.as_deref(), Some("TEMP2"));
    assert_eq!(key_after(121).await, None);
}

#[tokio::test]
async fn a_refused_role_is_invalid_and_an_sts_outage_is_unreachable() {
    let (sts, url) = MockAws::start().await;
    let environment = Environment::new(&format!("{BASE_PROFILE}{ROLE}"), &[("AWS_ENDPOINT_URL", &url)]);
    let open_with = async |failure| {
        *sts.sts_failure.lock() = Some(failure);
        StoreClient::open("s3://qa", &environment.lookup(), false).await.unwrap_err()
    };
    let refused = open_with((StatusCode::FORBIDDEN, "AccessDenied")).await;
    assert!(matches!(&refused, StoreError::Invalid(message) if message.contains("role/qa (AccessDenied)")));
    assert_eq!(sts.signers().len(), 1);

    let outage = open_with((StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable")).await;
    assert!(matches!(outage, StoreError::Unreachable { .. }), "{outage}");
    assert_eq!(sts.signers().len(), 4);
}

#[tokio::test]
async fn a_credential_process_runs_again_only_when_its_credentials_expire() {
    let environment = Environment::new("[default]\ncredential_process = {print}\n", &[]);
    let provider = environment.provider();
    let now = Utc::now();
    let output = |key: &str, expiration: Option<_>| serde_json::json!({"Version": 1, "AccessKeyId": key, "SecretAccessKey": "s", "Expiration": expiration});
    for (printed, minutes, expected) in [
        (output("FIRST", Some(now + TimeDelta::hours(1))), 0, "FIRST"),
        (output("SECOND", None), 30, "FIRST"),
        (output("SECOND", None), 58, "SECOND"),
        (output("THIRD", None), 100_000, "SECOND"),
    ] {
        environment.set_process_output(&printed.to_string());
        let keys = provider.credentials_at(now + TimeDelta::minutes(minutes)).await.unwrap();
        assert_eq!(keys.key_id, expected, "after {minutes} minutes");
    }
}

#[tokio::test]
async fn a_failed_credential_process_is_reported_without_its_output() {
    for (command, output, expected) in [
        ("harmonyrun-no-such-program hunter2", None, "could not be started"),
        ("{print}", None, "failed with"),
        ("{print}", Some(r#"{"Version": "hunter2"}"#), "did not print"),
        (
            "{print}",
            Some(r#"{"Version": 2, "AccessKeyId": "a", "SecretAccessKey": "hunter2"}"#),
            "did not print",
        ),
        (
            "{print}",
            Some(r#"{"Version": 1, "AccessKeyId": "a\nb", "SecretAccessKey": "hunter2"}"#),
            "did not print",
        ),
    ] {
        let environment = Environment::new(&format!("[default]\ncredential_process = {command}\n"), &[]);
        if let Some(output) = output {
            environment.set_process_output(output);
        }
        let message = environment.provider().credentials_at(Utc::now()).await.unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_command_line_is_split_by_the_rules_of_its_system() {
    for (command, is_windows, expected) in [
        (r#""C:\My Tools\keys.cmd" it's "a b""#, true, Some(vec![r"C:\My Tools\keys.cmd", "it's", "a b"])),
        (
            r#"/bin/keys  --name='a "b"' c\ d "e\"\f" """#,
            false,
            Some(vec!["/bin/keys", r#"--name=a "b""#, "c d", r#"e"\f"#, ""]),
        ),
        (r#"keys "open"#, false, None),
    ] {
        let words = process::split_words(command, is_windows);
        assert_eq!(words.as_ref().map(|words| words.iter().map(String::as_str).collect()), expected);
    }
}

#[test]
fn unusable_settings_are_named() {
    let check = |config: &str, variables: &[(&str, &str)], expected: &str| {
        let message = connect("qa", &Environment::new(config, variables).lookup()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    };
    check("", &[], "there are no credentials");
    check("[default]\nsso_session = work\n", &[], "`sso_session`, which harmonyrun does not follow");
    check(&format!("{ROLE}[profile base]\nsso_start_url = x\n"), &[], "`sso_start_url`");
    check(&format!("{BASE_PROFILE}{ROLE}mfa_serial = x\n"), &[], "`mfa_serial`");
    check("[default]\nrole_arn = r\n", &[], "no `source_profile`");
    check(ROLE, &[], "`base` is named as a `source_profile`");
    check(&format!("{ROLE}[profile base]\nrole_arn = r\nsource_profile = default\n"), &[], "loop");
    check("[default]\ncredential_process = \"open\n", &[], "unclosed quote");
    check("", &[("AWS_CA_BUNDLE", "missing.pem")], "CA bundle missing.pem");
    for region in ["@127.0.0.1:1/", "a.example#", "eu west"] {
        check(&format!("{BASE_PROFILE}{ROLE}"), &[("AWS_REGION", region)], "the AWS region must");
        check(&format!("{BASE_PROFILE}{ROLE}"), &[("AWS_DEFAULT_REGION", region)], "the AWS region must");
        check(&format!("{BASE_PROFILE}{ROLE}region = {region}\n"), &[], "the AWS region must");
    }
}

#[tokio::test]
async fn keys_in_variables_come_before_the_profile() {
    let variables = [("AWS_ACCESS_KEY_ID", " FROM_VARIABLE "), ("AWS_SECRET_ACCESS_KEY", "s")];
    let provider = Environment::new(ROLE, &variables).provider();
    assert_eq!(provider.credentials_at(Utc::now()).await.unwrap().key_id, "FROM_VARIABLE");
}

#[test]
fn a_profile_comes_before_the_role_of_this_computer() {
    // This only chooses a source, and fetches no credentials.
    let check = |profile: &str, variables: &[(&str, &str)], expected: &str| {
        let config = format!("{BASE_PROFILE}[default]\n{profile}\n[profile lab]\n{profile}\n");
        let environment = Environment::new(&config, variables);
        let chosen = match AwsSettings::load(&environment.lookup()).unwrap().credential_source() {
            Ok(Some(CredentialSource::Static(_))) => "keys",
            Ok(Some(CredentialSource::Process(_))) => "process",
            Ok(Some(CredentialSource::Role(_))) => "role",
            Ok(None) => "host",
            Err(SettingsError::Unsupported(setting)) => setting,
            Err(error) => panic!("{error}"),
        };
        assert_eq!(chosen, expected, "{profile} with {variables:?}");
    };
    let web_identity = ("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
    for (profile, expected) in [
        ("aws_access_key_id = a\naws_secret_access_key = s", "keys"),
        ("credential_process = keys", "process"),
        ("role_arn = r\nsource_profile = base", "role"),
        ("role_arn = r\ncredential_source = EcsContainer", "credential_source"),
        ("region = eu-west-1", "host"),
    ] {
        for host_role in [
            ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/unused"),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "unused"),
            ("AWS_EC2_METADATA_DISABLED", "false"),
        ] {
            check(profile, &[host_role, ("AWS_PROFILE", "lab")], expected);
            check(profile, &[host_role], expected);
        }
        check(profile, &[web_identity, ("AWS_PROFILE", "lab")], expected);
        check(profile, &[web_identity], "host");
    }
}

#[test]
fn the_settings_give_the_endpoints() {
    for (name, value, url, names_bucket) in [
        ("AWS_REGION", "cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn", false),
        ("AWS_BUCKET_URL", "https://runs.example.cn/", "https://runs.example.cn", true),
        (
            "AWS_ENDPOINT_URL",
            "https://oss-cn-hangzhou.aliyuncs.com",
            "https://qa.oss-cn-hangzhou.aliyuncs.com",
            true,
        ),
        ("AWS_ENDPOINT_URL", "https://qa.obs.myhuaweicloud.com/", "https://qa.obs.myhuaweicloud.com", true),
        ("AWS_ENDPOINT_URL", "http://minio.example:9000/", "http://minio.example:9000", false),
    ] {
        let environment = Environment::new("", &[(name, value)]);
        let endpoint = AwsSettings::load(&environment.lookup()).unwrap().bucket_endpoint("qa").unwrap();
        assert_eq!(endpoint, Some(BucketEndpoint { url: url.to_owned(), names_bucket }));
    }
    for (config, expected) in [
        ("", "https://sts.us-east-1.amazonaws.com/"),
        ("[default]\nregion = \"cn-north-1\"\n", "https://sts.cn-north-1.amazonaws.com.cn/"),
    ] {
        let environment = Environment::new(config, &[]);
        let sts = StsClient::new(&AwsSettings::load(&environment.lookup()).unwrap()).unwrap();
        assert_eq!(sts.endpoint.as_str(), expected);
    }
}

/// Opens the store at `endpoint` with fixed keys and these further variables.
async fn open_store(endpoint: &str, variables: &[(&str, &str)]) -> StoreClient {
    let variables = [&[("AWS_PROFILE", "base"), ("AWS_ENDPOINT_URL", endpoint)], variables].concat();
    let environment = Environment::new(BASE_PROFILE, &variables);
    StoreClient::open("s3://qa/runs", &environment.lookup(), false).await.unwrap()
}

#[tokio::test]
async fn an_upload_names_its_encryption_and_its_kms_key() {
    let kind = |kind| ("AWS_SERVER_SIDE_ENCRYPTION", kind);
    let key = ("AWS_SSE_KMS_KEY_ID", "alias/qa");
    for (variables, expected) in [
        (vec![], (None, None)),
        (vec![kind("AES256")], (Some("AES256"), None)),
        (vec![kind("aws:kms:dsse"), key], (Some("aws:kms:dsse"), Some("alias/qa"))),
        (vec![key], (Some("aws:kms"), Some("alias/qa"))),
    ] {
        let (bucket, url) = MockAws::start().await;
        open_store(&url, &variables).await.put("file", "text".into()).await.unwrap();
        let upload = bucket.requests.lock().pop().unwrap();
        assert_eq!((upload.encryption.as_deref(), upload.kms_key.as_deref()), expected, "{variables:?}");
    }
}

#[tokio::test]
#[expect(deprecated, reason = "ring is the only cryptography that the workspace builds")]
async fn a_bucket_whose_certificate_is_in_the_ca_bundle_is_trusted() {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let bundle = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&bundle, own.cert.pem()).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key.into())
        .unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let serve_marker = async {
        let accepting =
            tokio_rustls::TlsAcceptor::from(Arc::new(config)).accept(listener.accept().await.unwrap().0);
        let mut lines = BufReader::new(accepting.await.expect("the client trusts the certificate")).lines();
        let request = lines.next_line().await.unwrap().unwrap();
        while !lines.next_line().await.unwrap().unwrap().is_empty() {}
        let response = "HTTP/1.1 200 OK\r\ncontent-length: 13\r\n\r\n{\"format\": 1}";
        lines.get_mut().write_all(response.as_bytes()).await.unwrap();
        lines.get_mut().flush().await.unwrap();
        request
    };
    let variables = [("AWS_CA_BUNDLE", bundle.path().to_str().unwrap())];
    let (request, _) = tokio::join!(serve_marker, open_store(&url, &variables));
    assert_eq!(request, "GET /qa/runs/harmonyrun-store.json HTTP/1.1");
}
