//! The way to an S3 bucket, from the variables and files that AWS's own tools read.

use std::path::PathBuf;
use std::time::Duration;

use ini::Ini;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};
use url::Url;

use crate::Variables;

/// Alibaba's and Huawei's take a bucket only as a part of the host's name.
const VIRTUAL_HOSTS: [&str; 2] = [".aliyuncs.com", ".myhuaweicloud.com"];
/// The address of the bucket itself, for a bucket that is reached through a domain of its own.
const BUCKET_URL: &str = "AWS_BUCKET_URL";
/// The client reads these as they are.
const PASSED_ON: [&str; 8] = [
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
];

/// The settings of the profile in use.
fn profile(variables: Variables) -> Result<Vec<(String, String)>, String> {
    let (name, mut settings) = (variables("AWS_PROFILE").unwrap_or("default".to_owned()), Vec::new());
    for (variable, usual) in [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")] {
        let path = variables(variable)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".aws").join(usual)));
        let Some(path) = path.filter(|path| path.is_file()) else { continue };
        let file = Ini::load_from_str_noescape(
            &events::decode_text(
                &std::fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?,
            )
            .0,
        )
        .map_err(|error| format!("{}:{}: this is not a setting", path.display(), error.line))?;
        let sections = [name.clone(), format!("profile {name}")].map(|section| file.section(Some(section)));
        settings.extend(
            sections
                .into_iter()
                .flatten()
                .flat_map(|section| section.iter())
                .map(|(key, value)| (key.to_lowercase(), value.to_owned())),
        );
    }
    Ok(settings)
}

pub(crate) fn bucket(name: &str, variables: Variables) -> Result<AmazonS3, String> {
    let profile = profile(variables)?;
    let in_profile =
        |key: &str| profile.iter().find(|(known, _)| known == key).map(|(_, value)| value.clone());
    let first =
        |names: &[&str], key: &str| names.iter().find_map(|name| variables(name)).or_else(|| in_profile(key));
    // A recording takes minutes on a slow line.
    let mut options = ClientOptions::new().with_timeout(Duration::from_secs(600));
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    let mut builder = AmazonS3Builder::new().with_bucket_name(name).with_retry(RetryConfig {
        backoff,
        max_retries: 6,
        ..RetryConfig::default()
    });
    let region = first(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region");
    let endpoint = first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"], "endpoint_url");
    let is_asked_for =
        variables("AWS_VIRTUAL_HOSTED_STYLE_REQUEST").map(|flag| flag.eq_ignore_ascii_case("true"));
    let address = match (variables(BUCKET_URL), endpoint.or_else(|| endpoint_in_china(region.as_deref()?))) {
        (Some(own_domain), _) => Some((address_of(name, &own_domain, Some(false))?.0, true)),
        (None, endpoint) => endpoint.map(|endpoint| address_of(name, &endpoint, is_asked_for)).transpose()?,
    };
    builder = region.into_iter().fold(builder, AmazonS3Builder::with_region);
    if let Some((url, is_virtual)) = address {
        options = options.with_allow_http(url.starts_with("http:"));
        builder = builder.with_endpoint(url).with_virtual_hosted_style_request(is_virtual);
    }
    if let Some(path) = first(&["AWS_CA_BUNDLE"], "ca_bundle") {
        let unusable = |why: &dyn std::fmt::Display| format!("the CA bundle {path} cannot be used: {why}");
        let pem = std::fs::read(&path).map_err(|error| unusable(&error))?;
        let certificates = Certificate::from_pem_bundle(&pem).map_err(|error| unusable(&error))?;
        options = certificates.into_iter().fold(options, ClientOptions::with_root_certificate);
    }
    builder = builder.with_client_options(options);
    for (variable, value) in PASSED_ON.iter().filter_map(|variable| Some((variable, variables(variable)?))) {
        builder = builder.with_config(
            variable.to_lowercase().parse().map_err(|error: object_store::Error| error.to_string())?,
            value,
        );
    }

    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    let has_a_role = PASSED_ON[..3].iter().any(|variable| variables(variable).is_some())
        || variables("AWS_EC2_METADATA_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("false"));
    let found = if variables(keys[0]).is_some() || has_a_role {
        keys.map(variables)
    } else {
        keys.map(|key| in_profile(&key.to_lowercase()))
    };
    // Keys that stand beside a role are for assuming it, and would reach the bucket as somebody else.
    let unread = ["role_arn", "credential_process", "sso_session", "sso_start_url"];
    let unread = unread
        .into_iter()
        .find(|key| in_profile(key).is_some() && (*key == "role_arn" || found[0].is_none()));
    if let Some(key) = unread.filter(|_| variables(keys[0]).is_none() && !has_a_role) {
        return Err(format!(
            "the AWS profile gets its credentials through `{key}`, which harmonyrun does not follow; \
             set the variables that `aws configure export-credentials --format env` prints"
        ));
    }
    match found.map(|key| key.map(|key| key.trim().to_owned())) {
        [Some(id), Some(secret), token] => {
            builder = token.into_iter().fold(
                builder.with_access_key_id(id).with_secret_access_key(secret),
                AmazonS3Builder::with_token,
            )
        }
        _ if has_a_role => {}
        _ => {
            return Err(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                    .to_owned(),
            );
        }
    }
    builder.build().map_err(|error| error.to_string())
}

/// The client would look for Amazon's regions in China under `amazonaws.com`.
fn endpoint_in_china(region: &str) -> Option<String> {
    region.starts_with("cn-").then(|| format!("https://s3.{region}.amazonaws.com.cn"))
}

/// The endpoint as the client wants it, and whether it names the bucket.
fn address_of(bucket: &str, endpoint: &str, is_virtual: Option<bool>) -> Result<(String, bool), String> {
    let url = Url::parse(endpoint.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("the endpoint's address does not begin with https:// or http://")?;
    let host = url.host_str().unwrap_or("").to_owned();
    let is_virtual = is_virtual.unwrap_or(VIRTUAL_HOSTS.iter().any(|domain| host.ends_with(domain)));
    if is_virtual && !host.starts_with(&format!("{bucket}.")) {
        url.set_host(Some(&format!("{bucket}.{host}"))).map_err(|error| error.to_string())?;
    }
    Ok((url.as_str().trim_end_matches('/').to_owned(), is_virtual))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket_with(config: &str, settings: &[(&str, &str)]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let variables = |name: &str| match name {
            "AWS_CONFIG_FILE" | "AWS_SHARED_CREDENTIALS_FILE" => Some(file.path().display().to_string()),
            _ => settings.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).to_owned()),
        };
        bucket("qa", &variables).map(|bucket| format!("{bucket:?}"))
    }

    #[test]
    fn a_region_in_china_and_a_buckets_own_domain_give_the_address() {
        let keys = "[default]\naws_access_key_id = a\naws_secret_access_key = b\n";
        for (setting, expected) in [
            (("AWS_REGION", "cn-north-1"), "\"https://s3.cn-north-1.amazonaws.com.cn/qa\""),
            ((BUCKET_URL, "https://runs.example.cn/"), "\"https://runs.example.cn\""),
        ] {
            assert!(bucket_with(keys, &[setting]).unwrap().contains(expected), "{expected}");
        }
        let missing = bucket_with(keys, &[("AWS_CA_BUNDLE", "missing.pem")]).unwrap_err();
        assert!(missing.contains("CA bundle missing.pem"), "{missing}");
    }

    #[test]
    fn a_profile_that_is_not_followed_is_named() {
        for key in ["role_arn", "credential_process"] {
            assert!(bucket_with(&format!("[default]\n{key} = x\n"), &[]).unwrap_err().contains(key));
        }
    }

    #[test]
    fn alibaba_and_huawei_get_the_bucket_in_the_hosts_name_once() {
        for (endpoint, expected, is_virtual) in [
            ("https://oss-cn-hangzhou.aliyuncs.com", "https://qa.oss-cn-hangzhou.aliyuncs.com", true),
            (
                "https://qa.obs.cn-north-4.myhuaweicloud.com/",
                "https://qa.obs.cn-north-4.myhuaweicloud.com",
                true,
            ),
            ("http://minio.example:9000/", "http://minio.example:9000", false),
        ] {
            assert_eq!(address_of("qa", endpoint, None), Ok((expected.to_owned(), is_virtual)));
        }
    }
}
