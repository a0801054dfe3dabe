//! Parses CEL expressions and evaluates them over JSON values.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{Context, Env, ExecutionError, IdedExpr, ResolveResult, RuntimeOptions};
use events::Redactor;
use serde_json::Value;

use crate::Scope;

const MAX_SOURCE_LENGTH: usize = 1000;
const MAX_ITERATIONS: u64 = 1_000_000;
/// CEL's errors quote whole values, so a message shows only this many characters of one.
const MAX_REASON_LENGTH: usize = 200;

pub(crate) static CEL_ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(false);
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

type ArithmeticOperation = fn(cel::Value, cel::Value) -> ResolveResult;

/// CEL refuses to multiply 2 by 2.5, but JSON does not tell integers from decimals. Each of these operators
/// is therefore replaced by a function with the given name, which converts the integer first.
const ARITHMETIC: [(&str, &str, ArithmeticOperation); 4] = [
    (operators::ADD, "plus", |left, right| left + right),
    (operators::SUBSTRACT, "minus", |left, right| left - right),
    (operators::MULTIPLY, "times", |left, right| left * right),
    (operators::DIVIDE, "over", |left, right| left / right),
];

/// Why an expression cannot be parsed or evaluated.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExpressionError {
    /// The source is over the length limit.
    #[error("an expression has at most {MAX_SOURCE_LENGTH} characters")]
    TooLong,
    /// The source is not valid CEL.
    #[error("`{expression}` is not CEL{details}")]
    Syntax {
        /// The expression's source.
        expression: String,
        /// The position and the parser's message, or nothing.
        details: String,
    },
    /// The expression fails with these values, for example because a field is missing.
    #[error("`{expression}` has no value: {reason:.MAX_REASON_LENGTH$}")]
    Evaluation {
        /// The expression's source.
        expression: String,
        /// The interpreter's message, which may quote values.
        reason: String,
    },
    /// The condition with this source has a value that is not a boolean.
    #[error("`{0}` is neither true nor false")]
    NotBoolean(String),
}

impl ExpressionError {
    /// Redacts the values that the message quotes. This must happen before the message is shortened for
    /// display, because a secret that was cut in two would not be recognised.
    pub(crate) fn redact(mut self, redactor: &Redactor) -> Self {
        if let Self::Evaluation { reason, .. } = &mut self {
            *reason = redactor.redact_goal(reason);
        }
        self
    }
}

#[derive(Debug)]
pub(crate) struct Expression {
    pub source: String,
    /// The syntax tree as the author wrote it.
    pub tree: IdedExpr,
    pub variables: Vec<String>,
    /// The variables that the expression compares with null.
    null_checked: Vec<String>,
    /// The syntax tree with the [`ARITHMETIC`] operators replaced.
    executable: IdedExpr,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, ExpressionError> {
        let source = source.trim();
        if source.chars().count() > MAX_SOURCE_LENGTH {
            return Err(ExpressionError::TooLong);
        }
        let program = CEL_ENV.compile(source).map_err(|errors| {
            let details = errors.errors.first().map(|error| {
                // The parser goes on to list every token that it expected, which is too long to be useful.
                let message = error.msg.split(" expecting ").next().unwrap_or("");
                format!(" at character {}: {message}", error.pos.1)
            });
            ExpressionError::Syntax { expression: source.to_owned(), details: details.unwrap_or_default() }
        })?;
        let tree = program.expression().clone();
        let mut executable = tree.clone();
        let mut null_checked = Vec::new();
        visit_calls(&mut executable, &mut |call| {
            if let Some(name) = null_checked_variable(call) {
                null_checked.push(name.to_owned());
            }
            replace_arithmetic(call);
        });
        let variables = tree.references().variables().into_iter().map(str::to_owned).collect();
        Ok(Self { source: source.to_owned(), tree, variables, null_checked, executable })
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.variables.iter().any(|name| name == variable)
    }

    /// Returns true if the value may depend on `variable.field`. An expression that uses the variable as a
    /// whole may depend on any of its fields.
    pub fn may_read_field(&self, variable: &str, field: &str) -> bool {
        may_read_field(&self.tree, variable, field)
    }

    pub fn evaluate(&self, values: &Scope) -> Result<Value, ExpressionError> {
        let mut context = Context::with_env(CEL_ENV.clone());
        for (_, name, operation) in ARITHMETIC {
            let function = move |left: cel::Value, right: cel::Value| match (left, right) {
                (cel::Value::Int(left), right @ cel::Value::Float(_)) => {
                    operation((left as f64).into(), right)
                }
                (left @ cel::Value::Float(_), cel::Value::Int(right)) => {
                    operation(left, (right as f64).into())
                }
                (left, right) => operation(left, right),
            };
            context.add_function(name, function).expect("CEL has no function of this name");
        }
        for (name, value) in self.variables.iter().filter_map(|name| values.get_key_value(name)) {
            context.add_variable_from_value(name, to_cel(value));
        }
        let reason = match context.resolve(&self.executable) {
            Ok(value) => match value.json() {
                Ok(json) => return Ok(json),
                Err(error) => error.to_string(),
            },
            Err(ExecutionError::NoSuchKey(key)) => {
                format!("there is no field `{key}`; test for it with has(…)")
            }
            Err(error) => error.to_string(),
        };
        Err(ExpressionError::Evaluation { expression: self.source.clone(), reason })
    }

    pub fn evaluate_condition(&self, values: &Scope) -> Result<bool, ExpressionError> {
        self.evaluate(values)?.as_bool().ok_or_else(|| ExpressionError::NotBoolean(self.source.clone()))
    }

    /// Returns true if the expression has no value because it uses the output of a skipped step, which is
    /// null. If the expression compares that output with null and still fails, the cause is something else.
    pub fn needs_skipped_output(&self, values: &Scope) -> bool {
        let skipped: Vec<_> =
            self.variables.iter().filter(|name| values.get(*name) == Some(&Value::Null)).collect();
        if skipped.is_empty() {
            return false;
        }
        match self.evaluate(values) {
            Ok(value) => value.is_null(),
            Err(_) => skipped.iter().any(|name| !self.null_checked.contains(name)),
        }
    }
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => cel::Value::Int(integer),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), to_cel(field))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// Returns the variable that `call` compares with null, if it is such a comparison.
fn null_checked_variable(call: &CallExpr) -> Option<&str> {
    let [left, right] = &call.args[..] else { return None };
    if !matches!(call.func_name.as_str(), operators::EQUALS | operators::NOT_EQUALS) {
        return None;
    }
    match (&left.expr, &right.expr) {
        (Expr::Ident(name), Expr::Literal(LiteralValue::Null))
        | (Expr::Literal(LiteralValue::Null), Expr::Ident(name)) => Some(name),
        _ => None,
    }
}

fn replace_arithmetic(call: &mut CallExpr) {
    // Macros such as `map` add to a list whose name starts with `@`. CEL's own operator does that in place.
    if matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@')) {
        return;
    }
    if let Some((_, function, _)) = ARITHMETIC.iter().find(|(operator, ..)| *operator == call.func_name) {
        call.func_name = (*function).to_owned();
    }
}

fn visit_calls(tree: &mut IdedExpr, visit: &mut impl FnMut(&mut CallExpr)) {
    let mut children: Vec<&mut IdedExpr> = Vec::new();
    match &mut tree.expr {
        Expr::Call(call) => {
            visit(call);
            children.extend(&mut call.args);
            children.extend(call.target.as_deref_mut());
        }
        Expr::Comprehension(each) => children.extend([&mut each.iter_range, &mut each.loop_step]),
        Expr::List(list) => children.extend(&mut list.elements),
        Expr::Select(select) => children.push(&mut select.operand),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    children.push(&mut entry.value);
                }
            }
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
    for child in children {
        visit_calls(child, visit);
    }
}

fn may_read_field(tree: &IdedExpr, variable: &str, field: &str) -> bool {
    let is_variable = |tree: &IdedExpr| matches!(&tree.expr, Expr::Ident(name) if name == variable);
    let reads = |tree: &IdedExpr| may_read_field(tree, variable, field);
    match &tree.expr {
        Expr::Ident(name) => name == variable,
        Expr::Select(select) if is_variable(&select.operand) => select.field == field,
        Expr::Select(select) => reads(&select.operand),
        Expr::Call(call) => match &call.args[..] {
            [object, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }]
                if call.func_name == operators::INDEX && is_variable(object) =>
            {
                key.inner() == field
            }
            arguments => arguments.iter().any(reads) || call.target.as_deref().is_some_and(reads),
        },
        Expr::Comprehension(each) => reads(&each.iter_range) || reads(&each.loop_step),
        Expr::List(list) => list.elements.iter().any(reads),
        Expr::Map(map) => map.entries.iter().any(|entry| {
            matches!(&entry.expr, EntryExpr::MapEntry(entry) if reads(&entry.key) || reads(&entry.value))
        }),
        Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values() -> Scope {
        let x = json!({"whole": 30, "real": 32.5, "list": [1, 2.5], "city": "北京", "long": "a".repeat(500)});
        Scope::from_iter([("x".to_owned(), x), ("skipped".to_owned(), Value::Null)])
    }

    /// `expected` is a part of the error's message, or the condition's value.
    #[track_caller]
    fn check(source: &str, expected: &str) {
        let result =
            Expression::parse(source).and_then(|expression| expression.evaluate_condition(&values()));
        let actual = result.map_or_else(|error| error.to_string(), |value| value.to_string());
        assert!(actual.contains(expected) && actual.chars().count() < 300, "{actual}");
    }

    #[test]
    fn integers_and_decimals_can_be_mixed() {
        check("x.real > 30 && x.whole >= 30.0 && x.whole == 30.0 && x.whole in [30.0]", "true");
        check("x.whole * 1.5 == 45 && x.real * 2 == 65 && x.whole + 1 == 31", "true");
        check("x.real - 2 == 30.5 && 65 / x.real == 2 && 7 / 2 == 3", "true");
        check("x.list.map(item, item * 2) == [2, 5] && x.list.exists_one(item, item + 1 > 3)", "true");
        check("size(x.city) == 2 && x.city + '市' == '北京市' && !has(x.other)", "true");
        check("type(x.whole) == int && type(x.city) == string && type(x.list) != map", "true");
    }

    #[test]
    fn errors_are_short_and_name_the_expression() {
        check("x.whole >", "`x.whole >` is not CEL at character");
        check("x.other", "`x.other` has no value: there is no field `other`");
        check("x.long * 2", "`x.long * 2` has no value");
        check("x.whole", "`x.whole` is neither true nor false");
        check(&"1".repeat(1001), "at most 1000 characters");
    }

    #[test]
    fn only_an_unchecked_use_of_a_skipped_output_needs_it() {
        for (source, expected) in [
            ("skipped", true),
            ("skipped.price + 1", true),
            ("skipped == null ? 0 : skipped.price", false),
            ("skipped == null ? x.other : 0", false),
            ("x.other", false),
        ] {
            assert_eq!(
                Expression::parse(source).unwrap().needs_skipped_output(&values()),
                expected,
                "{source}"
            );
        }
    }

    #[test]
    fn a_field_is_read_by_name_or_through_the_whole_variable() {
        for (source, expected) in [
            ("x.pin", true),
            ("x['pin'].size()", true),
            ("[1].map(n, {'a': x.pin})", true),
            ("x", true),
            ("x[y.key]", true),
            ("x.user + x['user'] + x.user.pin", false),
            ("y.pin", false),
        ] {
            assert_eq!(Expression::parse(source).unwrap().may_read_field("x", "pin"), expected, "{source}");
        }
    }
}
