//! An expression in CEL, over JSON.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{Context, Env, ExecutionError, IdedExpr, ResolveResult, RuntimeOptions};
use serde_json::Value;

use crate::Scope;

const LONGEST: usize = 1000;
const MOST_ITERATIONS: u64 = 1_000_000;

pub(crate) static LANGUAGE: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut language = Env::stdlib().with_optional_support(false);
    language.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    Arc::new(language)
});

type Operation = fn(cel::Value, cel::Value) -> ResolveResult;

/// CEL will not multiply 2 by 2.5, but JSON does not say which sort a number is.
const ARITHMETIC: [(&str, &str, Operation); 4] = [
    (operators::ADD, "plus", |left, right| left + right),
    (operators::SUBSTRACT, "minus", |left, right| left - right),
    (operators::MULTIPLY, "times", |left, right| left * right),
    (operators::DIVIDE, "over", |left, right| left / right),
];

#[derive(Debug)]
pub struct Expression {
    pub(crate) source: String,
    pub(crate) tree: IdedExpr,
    pub(crate) variables: Vec<String>,
    /// Those of them that it compares with null.
    guarded: Vec<String>,
    runnable: IdedExpr,
}

impl Expression {
    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        let source = source.trim();
        if source.chars().count() > LONGEST {
            return Err(format!("an expression has at most {LONGEST} characters"));
        }
        let program = LANGUAGE.compile(source).map_err(|errors| {
            let first =
                errors.errors.first().map(|error| format!(" at character {}: {}", error.pos.1, error.msg));
            format!(
                "`{source}` is not CEL{}",
                first.unwrap_or_default().split(" expecting ").next().unwrap_or("")
            )
        })?;
        let (tree, mut runnable) = (program.expression().clone(), program.expression().clone());
        let mut guarded = Vec::new();
        for_each_call(&mut runnable, &mut |call| {
            guarded.extend(compared_with_null(call));
            mix_numbers(call);
        });
        let variables = tree.references().variables().into_iter().map(str::to_owned).collect();
        Ok(Self { source: source.to_owned(), tree, variables, guarded, runnable })
    }

    pub(crate) fn value(&self, values: &Scope) -> Result<Value, String> {
        let mut context = Context::with_env(LANGUAGE.clone());
        for (_, name, operation) in ARITHMETIC {
            let mixed = move |left: cel::Value, right: cel::Value| match (left, right) {
                (cel::Value::Int(left), right @ cel::Value::Float(_)) => {
                    operation((left as f64).into(), right)
                }
                (left @ cel::Value::Float(_), cel::Value::Int(right)) => {
                    operation(left, (right as f64).into())
                }
                (left, right) => operation(left, right),
            };
            context.add_function(name, mixed).expect("CEL has no function of this name");
        }
        for (name, value) in self.variables.iter().filter_map(|name| values.get_key_value(name)) {
            context.add_variable_from_value(name, from_json(value));
        }
        let value = context.resolve(&self.runnable).map_err(|error| match error {
            ExecutionError::NoSuchKey(key) => format!("there is no field `{key}`; ask has(…) first"),
            error => error.to_string().chars().take(200).collect(),
        });
        value
            .and_then(|value| value.json().map_err(|error| error.to_string()))
            .map_err(|why| format!("`{}` has no value: {why}", self.source))
    }

    /// Whether it has no value for want of a skipped step's output, which is null. One that looks out for that has its own faults.
    pub(crate) fn lacks_an_output(&self, values: &Scope) -> bool {
        let mut skipped =
            self.variables.iter().filter(|name| values.get(*name) == Some(&Value::Null)).peekable();
        skipped.peek().is_some()
            && match self.value(values) {
                Ok(value) => value.is_null(),
                Err(_) => skipped.any(|name| !self.guarded.contains(name)),
            }
    }

    pub(crate) fn holds(&self, values: &Scope) -> Result<bool, String> {
        self.value(values)?.as_bool().ok_or_else(|| format!("`{}` is neither true nor false", self.source))
    }
}

fn from_json(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), cel::Value::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(from_json).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.clone(), from_json(field)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

fn compared_with_null(call: &CallExpr) -> Option<String> {
    let [left, right] = &call.args[..] else { return None };
    match (call.func_name.as_str(), &left.expr, &right.expr) {
        (operators::EQUALS | operators::NOT_EQUALS, Expr::Ident(name), Expr::Literal(LiteralValue::Null))
        | (operators::EQUALS | operators::NOT_EQUALS, Expr::Literal(LiteralValue::Null), Expr::Ident(name)) => {
            Some(name.clone())
        }
        _ => None,
    }
}

fn mix_numbers(call: &mut CallExpr) {
    // A macro's own sum builds its list, which is done in place.
    let is_a_macros =
        matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if name.starts_with('@'));
    if let Some((_, name, _)) =
        ARITHMETIC.iter().find(|(operator, ..)| *operator == call.func_name && !is_a_macros)
    {
        call.func_name = (*name).to_owned();
    }
}

fn for_each_call(tree: &mut IdedExpr, visit: &mut impl FnMut(&mut CallExpr)) {
    let parts: Vec<&mut IdedExpr> = match &mut tree.expr {
        Expr::Call(call) => {
            visit(call);
            call.args.iter_mut().chain(call.target.as_deref_mut()).collect()
        }
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Map(map) => {
            let entries = map.entries.iter_mut();
            entries
                .filter_map(|entry| {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        Some(&mut entry.value)
                    } else {
                        None
                    }
                })
                .collect()
        }
        _ => Vec::new(),
    };
    parts.into_iter().for_each(|part| for_each_call(part, visit));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_compare_and_combine_as_numbers() {
        let values = json!({"x": {"whole": 30, "real": 32.5, "list": [1, 2.5], "city": "北京"}});
        for source in [
            "x.real > 30 && x.whole >= 30.0 && x.whole == 30.0 && x.whole in [30.0]",
            "x.whole * 1.5 == 45 && x.real * 2 == 65 && x.whole + 1 == 31 && x.real - 2 == 30.5 && 65 / x.real == 2",
            "x.list.map(item, item * 2) == [2, 5] && x.list.exists_one(item, item + 1 > 3)",
            "size(x.city) == 2 && x.city + '市' == '北京市' && !has(x.other)",
            "type(x.whole) == int && type(x.city) == string && type(x.list) != map",
        ] {
            assert_eq!(
                Expression::parse(source).unwrap().holds(values.as_object().unwrap()),
                Ok(true),
                "{source}"
            );
        }
    }
}
