use super::*;

/// Looks `name` up in `variables`, which are `NAME=value` words. `*` stands for `OTEL_EXPORTER_OTLP_`.
fn look_up(variables: &str, name: &str) -> Option<String> {
    let variables = variables.replace('*', "OTEL_EXPORTER_OTLP_");
    variables.split(' ').find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

fn read(variables: &str) -> Result<Vec<Destination>, SettingsError> {
    let settings = OtlpSettings::read(&|name| look_up(variables, name), String::new())?;
    Ok(settings.map(|settings| settings.destinations).unwrap_or_default())
}

#[test]
fn each_signal_gets_its_url() {
    #[track_caller]
    fn check(variables: &str, expected: &[&str]) {
        let urls: Vec<_> = read(variables).unwrap().iter().map(Destination::display_url).collect();
        assert_eq!(urls, expected);
    }
    check("", &[]);
    check("*ENDPOINT=", &[]);
    check("*ENDPOINT=http://h OTEL_SDK_DISABLED=TRUE", &[]);
    check("*ENDPOINT=http://h/a/", &["http://h/a/v1/traces", "http://h/a/v1/logs", "http://h/a/v1/metrics"]);
    check("*LOGS_ENDPOINT=http://user:secret@h/in?token=secret", &["http://h/in"]);
    check(
        "*ENDPOINT=http://h *TRACES_ENDPOINT=http://t OTEL_LOGS_EXPORTER=none OTEL_METRICS_EXPORTER=console,otlp",
        &["http://t", "http://h/v1/metrics"],
    );
    check("*TRACES_ENDPOINT=h:4317 *PROTOCOL=grpc", &["https://h:4317"]);
    check("*TRACES_ENDPOINT=h:4317 *PROTOCOL=GRPC *INSECURE=true", &["http://h:4317"]);
}

#[test]
fn an_error_names_its_variable_and_quotes_no_credential() {
    #[track_caller]
    fn check(variable: &str, expected: &str) {
        let error = read(&format!("{variable} *ENDPOINT=http://h")).err().unwrap();
        assert_eq!(error.to_string(), expected.replace('*', "OTEL_EXPORTER_OTLP_"));
    }
    check("*ENDPOINT=ftp://secret@h", "the OTLP endpoint must be an address such as http://localhost:4318");
    check("*PROTOCOL=udp", "*PROTOCOL is `udp`, and must be one of http/protobuf, grpc, http/json");
    check("*LOGS_TIMEOUT=0", "*LOGS_TIMEOUT is `0`, and must be a whole number above 0");
    check("*HEADERS=secret", "*HEADERS must be name=value pairs, with commas between them");
    check("*HEADERS=a=secret%0A", "*HEADERS has a character that a header cannot hold");
}

#[test]
fn only_credentials_are_secret() {
    let variables = "*HEADERS=Authorization=Bearer%20abc,X-Scope-OrgID=team *LOGS_HEADERS=api-key=def";
    assert_eq!(header_secrets(&|name| look_up(variables, name)), ["abc", "def"]);
}

#[test]
fn the_checkpoint_file_depends_on_the_tenant_but_not_on_its_token() {
    let file_name = |login: &str, organisation: &str| {
        let login = BASE64_STANDARD.encode(login);
        let headers = format!("Authorization=Basic%20{login},X-Scope-OrgID={organisation}");
        read(&format!("*ENDPOINT=http://h *HEADERS={headers}")).unwrap()[0].checkpoint_file_name()
    };
    // If this name changed, every user's runs would be sent again.
    let expected = "otlp-traces-41969347d89f35e3.jsonl";
    assert_eq!(file_name("a:old token", "a"), expected);
    assert_eq!(file_name("a:new token", "a"), expected);
    assert_ne!(file_name("b:old token", "a"), expected);
    assert_ne!(file_name("a:old token", "b"), expected);
}
