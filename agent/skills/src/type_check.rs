//! Infers the type of an expression before it is evaluated, and checks it against the expected type.
//!
//! Types are JSON Schemas. The empty schema `{}` is the unknown type, which is compatible with every type.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators as op};
use serde_json::{Value, json};
use user_files::suggest;

use crate::Scope;
use crate::contract::as_list;
use crate::expression::{CEL_ENV, Expression};

/// The identifiers that name CEL's types, as in `type(x) == int`.
const TYPE_NAMES: [&str; 8] = ["bool", "double", "int", "list", "map", "null_type", "string", "uint"];

/// Why an expression cannot work, whatever values its variables have.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TypeError {
    #[error("it is of the type {actual}, where {expected} is expected")]
    Mismatch { actual: String, expected: String },
    #[error("it is one of {actual}, where one of {expected} is expected")]
    NoCommonChoice { actual: String, expected: String },
    #[error("a value of the type {actual} has no field `{field}`")]
    NotAnObject { actual: String, field: String },
    #[error("there is no field `{name}`; {hint}")]
    UnknownField { name: String, hint: String },
    #[error("there is no name `{name}`; {hint}")]
    UnknownVariable { name: String, hint: String },
    #[error("there is no function `{0}`")]
    UnknownFunction(String),
    #[error("write an object as {{'name': value}}")]
    StructLiteral,
    /// The error is inside the expression or field that the text gives.
    #[error("in `{0}`, {1}")]
    Inside(String, Box<Self>),
    #[error("in its items, {0}")]
    InsideItems(Box<Self>),
    #[error("`{0}` is not a condition: {1}")]
    NotACondition(String, Box<Self>),
    #[error("the two sides have incompatible types: {0}")]
    IncompatibleOperands(Box<Self>),
    #[error("`{0}` works only on strings, but {1}")]
    StringFunction(String, Box<Self>),
}

/// Returns the schema of any value of the JSON type `name`.
pub(crate) fn schema_of_type(name: &str) -> Value {
    json!({"type": name})
}

/// Returns the JSON types that `schema` allows. An empty list means any type.
fn allowed_types(schema: &Value) -> Vec<&str> {
    match schema["type"].as_str() {
        Some(name) => vec![name],
        None => as_list(&schema["type"]).iter().filter_map(Value::as_str).collect(),
    }
}

fn may_have_type(schema: &Value, name: &str) -> bool {
    let types = allowed_types(schema);
    types.is_empty() || types.contains(&name) || (name == "number" && types.contains(&"integer"))
}

fn describe_type(schema: &Value) -> String {
    allowed_types(schema).join(" or ")
}

/// Checks that a value of the type `actual` can be used where the type `expected` is needed.
pub(crate) fn check_compatible(actual: &Value, expected: &Value) -> Result<(), TypeError> {
    let expected_types = allowed_types(expected);
    if !expected_types.is_empty() && !expected_types.iter().any(|name| may_have_type(actual, name)) {
        return Err(TypeError::Mismatch { actual: describe_type(actual), expected: describe_type(expected) });
    }
    if let Some(actual_choices) = actual["enum"].as_array()
        && let Some(expected_choices) = expected["enum"].as_array()
        && !actual_choices.iter().any(|choice| expected_choices.contains(choice))
    {
        return Err(TypeError::NoCommonChoice {
            actual: actual["enum"].to_string(),
            expected: expected["enum"].to_string(),
        });
    }
    for name in as_list(&expected["required"]).iter().filter_map(Value::as_str) {
        field_type(actual, name)?;
    }
    if let Some(fields) = actual["properties"].as_object() {
        for (name, field) in fields {
            check_compatible(field, &expected["properties"][name])
                .map_err(|error| TypeError::Inside(name.clone(), error.into()))?;
        }
    }
    if let Some(items) = actual.get("items") {
        check_compatible(items, &expected["items"]).map_err(|error| TypeError::InsideItems(error.into()))?;
    }
    Ok(())
}

/// Returns the type of the field `name`. A schema that lists fields is assumed to list all of them, unless
/// it explicitly allows others.
fn field_type(object: &Value, name: &str) -> Result<Value, TypeError> {
    if !may_have_type(object, "object") {
        return Err(TypeError::NotAnObject { actual: describe_type(object), field: name.to_owned() });
    }
    let Some(fields) = object["properties"].as_object() else { return Ok(json!({})) };
    if let Some(field) = fields.get(name) {
        return Ok(field.clone());
    }
    let keywords = ["patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
    let allows_others = keywords.iter().any(|keyword| object.get(keyword).is_some())
        || object.get("additionalProperties").is_some_and(|others| *others != false);
    if allows_others {
        Ok(json!({}))
    } else {
        Err(TypeError::UnknownField { name: name.to_owned(), hint: suggest_key(name, fields) })
    }
}

fn suggest_key(name: &str, known: &Scope) -> String {
    suggest(name, &known.keys().map(String::as_str).collect::<Vec<_>>())
}

/// Checks the two sides of a binary operator, which may mix integers and decimals.
fn check_operands(left: &Value, right: &Value) -> Result<(), TypeError> {
    let simplify = |schema: &Value| {
        let types = allowed_types(schema).into_iter();
        let types: Vec<_> = types.map(|name| if name == "integer" { "number" } else { name }).collect();
        json!({"type": types, "enum": schema["enum"]})
    };
    check_compatible(&simplify(left), &simplify(right))
        .map_err(|error| TypeError::IncompatibleOperands(error.into()))
}

impl Expression {
    /// Returns the expression's type. `schemas` holds the type of each variable.
    pub fn infer_type(&self, schemas: &Scope) -> Result<Value, TypeError> {
        let mut inference = TypeInference { schemas, macro_variables: Vec::new() };
        inference.infer(&self.tree).map_err(|error| TypeError::Inside(self.source.clone(), error.into()))
    }

    /// Checks that the expression is well typed, and that its value can be a boolean.
    pub fn check_condition(&self, schemas: &Scope) -> Result<(), TypeError> {
        check_compatible(&self.infer_type(schemas)?, &schema_of_type("boolean"))
            .map_err(|error| TypeError::NotACondition(self.source.clone(), error.into()))
    }
}

struct TypeInference<'a> {
    schemas: &'a Scope,
    /// The variables of the enclosing macros, such as `item` in `list.map(item, …)`. The innermost is last.
    macro_variables: Vec<(&'a str, Value)>,
}

impl<'a> TypeInference<'a> {
    fn infer(&mut self, tree: &'a IdedExpr) -> Result<Value, TypeError> {
        Ok(match &tree.expr {
            Expr::Ident(name) => self.variable_type(name)?,
            Expr::Select(select) => {
                let field = field_type(&self.infer(&select.operand)?, &select.field)?;
                // `test` marks the macro `has(object.field)`.
                if select.test { schema_of_type("boolean") } else { field }
            }
            Expr::Literal(LiteralValue::Boolean(_)) => schema_of_type("boolean"),
            Expr::Literal(LiteralValue::Double(_)) => schema_of_type("number"),
            Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_)) => schema_of_type("integer"),
            Expr::Literal(LiteralValue::String(text)) => json!({"type": "string", "enum": [text.inner()]}),
            Expr::Call(call) => {
                let operands = call.target.as_deref().into_iter().chain(&call.args);
                let operands: Vec<_> =
                    operands.map(|operand| self.infer(operand)).collect::<Result<_, _>>()?;
                result_type(call, &operands)?
            }
            Expr::List(list) => {
                for item in &list.elements {
                    self.infer(item)?;
                }
                schema_of_type("array")
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.infer(&entry.key)?;
                        self.infer(&entry.value)?;
                    }
                }
                schema_of_type("object")
            }
            Expr::Comprehension(each) => {
                let item = self.infer(&each.iter_range)?["items"].clone();
                let accumulator = self.infer(&each.accu_init)?;
                let outer_count = self.macro_variables.len();
                self.macro_variables.push((&each.iter_var, item));
                self.macro_variables.push((&each.accu_var, accumulator));
                self.infer(&each.loop_step)?;
                let result = self.infer(&each.result)?;
                self.macro_variables.truncate(outer_count);
                result
            }
            Expr::Struct(_) => return Err(TypeError::StructLiteral),
            Expr::Literal(_) | Expr::Unspecified => json!({}),
        })
    }

    fn variable_type(&self, name: &str) -> Result<Value, TypeError> {
        if let Some((_, schema)) = self.macro_variables.iter().rfind(|(variable, _)| *variable == name) {
            return Ok(schema.clone());
        }
        match self.schemas.get(name) {
            Some(schema) => Ok(schema.clone()),
            None if TYPE_NAMES.contains(&name) => Ok(json!({})),
            None => Err(TypeError::UnknownVariable {
                name: name.to_owned(),
                hint: suggest_key(name, self.schemas),
            }),
        }
    }
}

/// Checks the operands of an operator or function, and returns the type of its result.
fn result_type(call: &CallExpr, operands: &[Value]) -> Result<Value, TypeError> {
    let name = call.func_name.as_str();
    let boolean = schema_of_type("boolean");
    // Only an equality needs its two sides to have a value in common.
    let without_choices = |schema: &Value| json!({"type": schema["type"]});
    Ok(match (name, operands) {
        (op::EQUALS | op::NOT_EQUALS, [left, right]) => {
            check_operands(left, right)?;
            boolean
        }
        (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [left, right]) => {
            check_operands(&without_choices(left), right)?;
            boolean
        }
        (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, _) => {
            for operand in operands {
                check_compatible(operand, &boolean)?;
            }
            boolean
        }
        (op::ADD | op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO, [left, right]) => {
            check_operands(&without_choices(left), right)?;
            without_choices(if left["type"] == "integer" { right } else { left })
        }
        (op::INDEX, [list, _]) => {
            list.get("items").filter(|items| items.is_object()).cloned().unwrap_or(json!({}))
        }
        (op::CONDITIONAL, [condition, if_true, if_false]) => {
            check_compatible(condition, &boolean)?;
            union_type(if_true, if_false)
        }
        ("contains" | "startsWith" | "endsWith" | "matches", _) => {
            for operand in operands {
                check_compatible(operand, &schema_of_type("string"))
                    .map_err(|error| TypeError::StringFunction(name.to_owned(), error.into()))?;
            }
            boolean
        }
        (op::IN, _) => boolean,
        ("size" | "int", _) => schema_of_type("integer"),
        ("double", _) => schema_of_type("number"),
        ("string", _) => schema_of_type("string"),
        _ if is_operator(name) || CEL_ENV.function(name).is_some() => json!({}),
        _ => return Err(TypeError::UnknownFunction(name.to_owned())),
    })
}

/// CEL's syntax tree gives operators names such as `-_` and `@not_strictly_false`.
fn is_operator(name: &str) -> bool {
    name.contains(['_', '@']) && !name.starts_with(char::is_alphabetic)
}

fn union_type(left: &Value, right: &Value) -> Value {
    let left_types = allowed_types(left);
    let right_types = allowed_types(right);
    if left_types.is_empty() || right_types.is_empty() {
        return json!({});
    }
    let mut types = [left_types, right_types].concat();
    types.dedup();
    json!({"type": types})
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `expected` is a part of the error's message, or the inferred type in brackets.
    #[track_caller]
    fn check(source: &str, expected: &str) {
        let schemas = json!({"x": {"properties": {
            "count": {"type": "integer"},
            "sky": {"type": "string", "enum": ["sun", "rain"]},
            "days": {"type": "array", "items": {"properties": {"heat": {"type": "number"}}}},
            "open": {"properties": {}, "additionalProperties": true},
        }}});
        let actual = match Expression::parse(source).unwrap().infer_type(schemas.as_object().unwrap()) {
            Ok(schema) => format!("[{}]", describe_type(&schema)),
            Err(error) => error.to_string(),
        };
        assert!(actual.contains(expected), "{actual}");
    }

    #[test]
    fn types_are_inferred() {
        check("x.count + 1", "[integer]");
        check("x.count * x.days[0].heat", "[number]");
        check("x.days.all(day, day.heat > x.count) && x.sky < 'z'", "[boolean]");
        check("has(x.sky) ? x.sky : -x.count", "[]");
        check("x.count > 1 ? 'many' : 1", "[string or integer]");
        check("x.open.anything", "[]");
    }

    #[test]
    fn expressions_that_cannot_work_are_found() {
        check("y.count", "there is no name `y`");
        check("x.cuont", "there is no field `cuont`; did you mean `count`?");
        check("x.days.all(day, day.cold)", "there is no field `cold`");
        check("x.days.all(day, true) && day.heat > 0", "there is no name `day`");
        check("x.count.digits", "a value of the type integer has no field `digits`");
        check("x.sky == 'snow'", r#"it is one of ["sun","rain"], where one of ["snow"] is expected"#);
        check("x.sky + 1", "the two sides have incompatible types");
        check("x.count.startsWith('1')", "`startsWith` works only on strings");
        check("length(x.sky)", "there is no function `length`");
    }
}
