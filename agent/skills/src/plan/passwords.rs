//! Keeps the passwords among a plan's inputs out of its log.
//!
//! Each password gets a name, such as `PLAN_INPUT_PASSWORD`, and is recorded as `${secret:NAME}`. Steps
//! still see the real value. To resume the plan, the user gives the input again. Comparing that input with
//! the recorded one shows which value belongs to each placeholder.

use events::{Element, Redactor, SECRET_PREFIX, is_password_field, secret_placeholder, stated_passwords};
use serde_json::Value;

use super::InputError;
use super::schemas::{FieldSchemas, marks_password, schemas_of_field, schemas_of_items};
use crate::Scope;
use crate::redaction::{placeholder_names, redact_json, restore_secrets, visit_scalars};

const NAME_PREFIX: &str = "PLAN_INPUT_";

struct Password {
    /// The name in the placeholder.
    name: String,
    /// A string or a number.
    value: Value,
    /// The value as it appears in a text.
    text: String,
}

/// The values of the passwords that are known in this process. They are never written to a file.
#[derive(Default)]
pub(super) struct InputPasswords {
    /// If a name appears twice, both values are redacted, and the first one is restored.
    passwords: Vec<Password>,
    /// The real values of the inputs that contain a password.
    real_inputs: Scope,
    pub redactor: Redactor,
}

impl InputPasswords {
    /// Finds the passwords in `inputs`, and replaces them there with placeholders. `plan` is the plan's JSON.
    pub fn extract(inputs: &mut Scope, plan: &Value, field_schemas: &FieldSchemas) -> Self {
        let plan_texts = labelled_texts("", plan);
        let mut finder = PasswordFinder {
            stated_in_plan: plan_texts.iter().flat_map(|text| stated_passwords(text)).collect(),
            found: Vec::new(),
        };
        // A new name must differ from every secret that the plan or the inputs mention already.
        let existing_text = format!("{plan}{}", Value::from(inputs.clone()));
        let mut extracted = Self::default();
        for (input, value) in inputs.iter() {
            let mut schemas = vec![&plan["inputs"][input]];
            schemas.extend(field_schemas.get(input).into_iter().flatten());
            finder.search(input, value, &schemas, false);
            for value in finder.found.drain(..) {
                extracted.add(input, value, &existing_text);
            }
        }
        extracted.update_redactor();

        for (input, value) in inputs {
            let real = value.clone();
            visit_scalars(value, &|scalar| *scalar = redact_json(scalar.take(), &extracted.redactor));
            if *value != real {
                extracted.real_inputs.insert(input.clone(), real);
            }
        }
        extracted
    }

    /// Removes each default that holds a password from the inputs of `plan`, whether or not this run uses it.
    /// Resuming needs no defaults, because every input is recorded.
    pub fn remove_password_defaults(&self, plan: &mut Value, field_schemas: &FieldSchemas) {
        let Some(schemas) = plan["inputs"].as_object() else { return };
        let defaults: Scope = schemas
            .iter()
            .filter_map(|(name, schema)| Some((name.clone(), schema.get("default")?.clone())))
            .collect();
        let mut redacted = defaults.clone();
        Self::extract(&mut redacted, plan, field_schemas);
        for (name, value) in redacted {
            if redact_json(value, &self.redactor) != defaults[&name]
                && let Some(schema) = plan["inputs"][&name].as_object_mut()
            {
                schema.retain(|keyword, _| keyword != "default");
            }
        }
    }

    fn add(&mut self, input: &str, value: Value, existing_text: &str) {
        let Some(text) = scalar_text(&value) else { return };
        if text.trim().is_empty() || self.passwords.iter().any(|known| known.text == text) {
            return;
        }
        let suffix = input.replace(|letter: char| !letter.is_alphanumeric(), "_").to_ascii_uppercase();
        let mut name = format!("{NAME_PREFIX}{suffix}");
        let mut number = 1;
        while self.has_value(&name) || existing_text.contains(&secret_placeholder(&name)) {
            number += 1;
            name = format!("{NAME_PREFIX}{suffix}_{number}");
        }
        self.passwords.push(Password { name, value, text });
    }

    /// Takes the passwords from the inputs that the user has `given` again. Apart from its passwords, each
    /// of them must equal the `recorded` input.
    pub fn recover(&mut self, recorded: &Scope, given: Scope) -> Result<(), InputError> {
        let mut recovered = Vec::new();
        for (input, value) in given {
            if !recorded.get(&input).is_some_and(|recorded| match_value(recorded, &value, &mut recovered)) {
                return Err(InputError::Changed(input));
            }
            self.real_inputs.insert(input, value);
        }
        recovered.retain(|password| password.name.starts_with(NAME_PREFIX));
        self.passwords.splice(..0, recovered);
        self.update_redactor();
        Ok(())
    }

    fn update_redactor(&mut self) {
        self.redactor =
            Redactor::new(self.values().map(|(name, text)| (text.to_owned(), secret_placeholder(name))));
    }

    fn has_value(&self, name: &str) -> bool {
        self.passwords.iter().any(|password| password.name == name)
    }

    /// Returns pairs of a password's name and its value.
    pub fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.passwords.iter().map(|password| (password.name.as_str(), password.text.as_str()))
    }

    /// Returns the `recorded` inputs, with the real value of each one that is known.
    pub fn restore_inputs(&self, recorded: &Scope) -> Value {
        let mut inputs = recorded.clone();
        inputs.extend(self.real_inputs.clone());
        inputs.into()
    }

    /// Puts the known passwords back into an output or a pending state from the log.
    pub fn restore(&self, mut value: Value) -> Value {
        if self.passwords.is_empty() {
            return value;
        }
        // A password that is a number becomes a number again where it is a whole value.
        visit_scalars(&mut value, &|scalar| {
            if let Some(password) =
                self.passwords.iter().find(|password| *scalar == secret_placeholder(&password.name))
            {
                *scalar = password.value.clone();
            }
        });
        let secrets: Vec<_> = self.values().map(|(name, text)| (name, text.to_owned())).collect();
        restore_secrets(value, &secrets)
    }

    /// Puts the known passwords back into a recorded plan, in which `${` would start an expression.
    pub fn restore_plan(&self, plan: Value) -> Value {
        let secrets: Vec<_> = self.values().map(|(name, text)| (name, text.replace("${", "$${"))).collect();
        restore_secrets(plan, &secrets)
    }

    /// Returns true if `input` was `recorded` with a placeholder, and has not been given again.
    pub fn is_input_missing(&self, input: &str, recorded: &Scope) -> bool {
        !self.real_inputs.contains_key(input)
            && recorded.get(input).is_some_and(|value| !password_names(value).is_empty())
    }

    /// Returns the `recorded` inputs that must be given again before `value` can be restored.
    pub fn inputs_missing_for<'a>(&self, value: &Value, recorded: &'a Scope) -> Vec<&'a str> {
        let missing = password_names(value).into_iter().filter(|name| !self.has_value(name));
        let input_with =
            |name: String| recorded.iter().find(|(_, input)| password_names(input).contains(&name));
        missing.filter_map(input_with).map(|(input, _)| input.as_str()).collect()
    }
}

/// Returns the names of the input passwords whose placeholders are in `value`.
fn password_names(value: &Value) -> Vec<String> {
    placeholder_names(&value.to_string())
        .filter(|name| name.starts_with(NAME_PREFIX))
        .map(str::to_owned)
        .collect()
}

/// Returns each string in `value` as `key: string`, the form in which a stated password is recognised.
pub(super) fn labelled_texts(key: &str, value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![format!("{key}: {text}")],
        Value::Array(items) => items.iter().flat_map(|item| labelled_texts(key, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(key, field)| labelled_texts(key, field)).collect(),
        _ => Vec::new(),
    }
}

fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

struct PasswordFinder<'a> {
    /// The passwords that the plan's own text states. They are passwords in an input too.
    stated_in_plan: Vec<&'a str>,
    found: Vec<Value>,
}

impl PasswordFinder<'_> {
    /// Searches `value`, which is stored under `key` and is described by all of `schemas`. Everything inside
    /// a password is a password too.
    fn search(&mut self, key: &str, value: &Value, schemas: &[&Value], is_inside_password: bool) {
        let is_password = is_inside_password
            || is_password_field(&Element { id: key.to_owned(), ..Element::default() }, &[])
            || marks_password(schemas);
        match value {
            Value::Array(items) => {
                let item_schemas = schemas_of_items(schemas);
                for item in items {
                    self.search(key, item, &item_schemas, is_password);
                }
            }
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.search(key, field, &schemas_of_field(schemas, key), is_password);
                }
            }
            // An input with a placeholder comes from a log, and has been redacted already.
            Value::String(text) if text.contains(SECRET_PREFIX) => {}
            Value::String(_) | Value::Number(_) if is_password => self.found.push(value.clone()),
            Value::String(_) | Value::Number(_) => self.search_text(key, value),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn search_text(&mut self, key: &str, value: &Value) {
        let text = scalar_text(value).unwrap_or_default();
        let labelled = format!("{key}: {text}");
        let stated =
            [stated_passwords(&text), stated_passwords(&labelled), self.stated_in_plan.clone()].concat();
        for password in stated.into_iter().filter(|password| text.contains(password)) {
            self.found.push(if password == text { value.clone() } else { password.into() });
        }
    }
}

/// Returns true if `given` equals `recorded` except at its placeholders. Adds the value at that place to `found`.
fn match_value(recorded: &Value, given: &Value, found: &mut Vec<Password>) -> bool {
    match (recorded, given) {
        (Value::Array(recorded), Value::Array(given)) => {
            recorded.len() == given.len()
                && recorded.iter().zip(given).all(|(recorded, given)| match_value(recorded, given, found))
        }
        (Value::Object(recorded), Value::Object(given)) => {
            recorded.len() == given.len()
                && recorded.iter().all(|(key, recorded)| {
                    given.get(key).is_some_and(|given| match_value(recorded, given, found))
                })
        }
        (Value::String(pattern), _) if pattern.contains(SECRET_PREFIX) => {
            match_text(pattern, given, found).is_some()
        }
        _ => recorded == given,
    }
}

/// Matches `given` against `pattern`, in which each placeholder stands for any text.
fn match_text(pattern: &str, given: &Value, found: &mut Vec<Password>) -> Option<()> {
    let whole = scalar_text(given)?;
    let mut parts = pattern.split(SECRET_PREFIX).peekable();
    let mut rest = whole.strip_prefix(parts.next()?)?;
    while let Some(part) = parts.next() {
        let (name, literal) = part.split_once('}')?;
        let is_last = parts.peek().is_none();
        let (text, remainder) =
            if is_last { (rest.strip_suffix(literal)?, "") } else { rest.split_once(literal)? };
        let password = Password { name: name.to_owned(), value: text.into(), text: text.to_owned() };
        if text == whole {
            // A part of a longer text may be quoted or percent-encoded, so a whole value takes precedence.
            found.insert(0, Password { value: given.clone(), ..password });
        } else {
            found.push(password);
        }
        rest = remainder;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scope(value: &Value) -> Scope {
        value.as_object().unwrap().clone()
    }

    /// Checks what is recorded for `inputs`, and that giving them again restores an output that repeats them.
    /// In `expected`, `<X>` stands for `${secret:PLAN_INPUT_X}`.
    #[track_caller]
    fn check(plan: Value, inputs: Value, expected: Value) {
        let mut recorded = scope(&inputs);
        let extracted = InputPasswords::extract(&mut recorded, &plan, &FieldSchemas::new());
        let expected = expected.to_string().replace('<', "${secret:PLAN_INPUT_").replace('>', "}");
        assert_eq!(json!(recorded).to_string(), expected);
        assert_eq!(extracted.restore_inputs(&recorded), inputs);

        let mut resumed = InputPasswords::extract(&mut recorded, &plan, &FieldSchemas::new());
        assert_eq!(resumed.values().count(), 0);
        resumed.recover(&recorded, scope(&inputs)).unwrap();
        assert_eq!(resumed.restore(recorded.into()), inputs);
    }

    #[test]
    fn a_password_is_recognised_by_the_name_of_its_input() {
        let no_plan = || json!({});
        check(
            no_plan(),
            json!({"user": "bob", "password": "x y"}),
            json!({"user": "bob", "password": "<PASSWORD>"}),
        );
        check(
            no_plan(),
            json!({"pay-pin": 12, "密码": "甲乙"}),
            json!({"pay-pin": "<PAY_PIN>", "密码": "<密码>"}),
        );
        check(no_plan(), json!({"a": [{"loginPwd": "one"}]}), json!({"a": [{"loginPwd": "<A>"}]}));
        check(
            no_plan(),
            json!({"passwords": ["one", "two"]}),
            json!({"passwords": ["<PASSWORDS>", "<PASSWORDS_2>"]}),
        );
        let harmless = json!({"shipping": "fast", "show_password": true, "password": ""});
        check(no_plan(), harmless.clone(), harmless);
    }

    #[test]
    fn a_password_is_recognised_by_its_schema() {
        for schema in [
            json!({"format": "password"}),
            json!({"writeOnly": true}),
            json!({"anyOf": [{"writeOnly": true}]}),
        ] {
            check(json!({"inputs": {"key": schema}}), json!({"key": "abc"}), json!({"key": "<KEY>"}));
            let nested = json!({"inputs": {"list": {"items": {"properties": {"key": schema}}}}});
            check(
                nested,
                json!({"list": [{"key": "abc", "id": "d"}]}),
                json!({"list": [{"key": "<LIST>", "id": "d"}]}),
            );
        }
    }

    #[test]
    fn a_password_is_recognised_where_a_text_states_or_repeats_it() {
        check(
            json!({}),
            json!({"task": "Use password Abc12345, then password Xyz67890 too"}),
            json!({"task": "Use password <TASK>, then password <TASK_2> too"}),
        );
        check(
            json!({}),
            json!({"url": "ftp://bob:hunter2@host", "password": "hunter2"}),
            json!({"url": "ftp://bob:<PASSWORD>@host", "password": "<PASSWORD>"}),
        );
        check(
            json!({"steps": [{"password": "Abc12345"}]}),
            json!({"old": "Abc12345"}),
            json!({"old": "<OLD>"}),
        );
    }

    #[test]
    fn a_name_that_the_plan_uses_is_not_given_to_a_password() {
        check(
            json!({"steps": ["${secret:PLAN_INPUT_PIN}"]}),
            json!({"pin": "1234"}),
            json!({"pin": "<PIN_2>"}),
        );
    }

    #[test]
    fn only_passwords_may_differ_when_inputs_are_given_again() {
        let recorded = scope(&json!({"user": "bob", "task": "Use ${secret:PLAN_INPUT_TASK} now"}));
        for (given, is_accepted) in [
            (json!({"user": "bob", "task": "Use it now now"}), true),
            (json!({"task": "Use it later"}), false),
            (json!({"user": "alice"}), false),
            (json!({"other": 1}), false),
        ] {
            assert_eq!(
                InputPasswords::default().recover(&recorded, scope(&given)).is_ok(),
                is_accepted,
                "{given}"
            );
        }
    }
}
