//! What an expression will be, as a JSON Schema, before it has a value. `{}` stands for the unknown, which fits anything.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators as op};
use serde_json::{Value, json};
use user_files::suggest;

use crate::Scope;
use crate::expression::{Expression, LANGUAGE};

/// As in `type(x) == int`.
const TYPE_NAMES: [&str; 8] = ["bool", "double", "int", "list", "map", "null_type", "string", "uint"];

pub(crate) fn of_type(name: &str) -> Value {
    json!({"type": name})
}

fn types(schema: &Value) -> Vec<&str> {
    let named = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    named.iter().filter_map(Value::as_str).collect()
}

fn may_be(schema: &Value, wanted: &str) -> bool {
    let types = types(schema);
    types.is_empty() || types.contains(&wanted) || (wanted == "number" && types.contains(&"integer"))
}

fn in_words(schema: &Value) -> String {
    types(schema).join(" or ")
}

/// The error says why a value of the shape `given` would not do for `wanted`.
pub(crate) fn fit(given: &Value, wanted: &Value) -> Result<(), String> {
    if !types(wanted).is_empty() && !types(wanted).iter().any(|wanted| may_be(given, wanted)) {
        return Err(format!("it is of the type {}, where {} is wanted", in_words(given), in_words(wanted)));
    }
    if let (Some(given), Some(wanted)) = (given["enum"].as_array(), wanted["enum"].as_array())
        && !given.iter().any(|choice| wanted.contains(choice))
    {
        return Err(format!("it is one of {}, where one of {} is wanted", json!(given), json!(wanted)));
    }
    for name in wanted["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        field(given, name)?;
    }
    for (name, given) in given["properties"].as_object().into_iter().flatten() {
        fit(given, &wanted["properties"][name]).map_err(|why| format!("in `{name}`, {why}"))?;
    }
    given
        .get("items")
        .map_or(Ok(()), |items| fit(items, &wanted["items"]).map_err(|why| format!("in its items, {why}")))
}

/// A schema that lists fields is taken to list them all, unless it says otherwise.
fn field(of: &Value, name: &str) -> Result<Value, String> {
    if !may_be(of, "object") {
        return Err(format!("a value of the type {} has no field `{name}`", in_words(of)));
    }
    let says_otherwise = ["patternProperties", "allOf", "anyOf", "oneOf", "$ref"]
        .iter()
        .any(|keyword| of.get(keyword).is_some())
        || of.get("additionalProperties").is_some_and(|others| *others != false);
    match of["properties"].as_object() {
        Some(fields) if fields.contains_key(name) => Ok(fields[name].clone()),
        Some(fields) if !says_otherwise => Err(unknown("field", name, fields)),
        _ => Ok(json!({})),
    }
}

fn unknown(noun: &str, name: &str, known: &Scope) -> String {
    format!(
        "there is no {noun} `{name}`; {}",
        suggest(name, &known.keys().map(String::as_str).collect::<Vec<_>>())
    )
}

impl Expression {
    pub(crate) fn shape(&self, shapes: &Scope) -> Result<Value, String> {
        Inference { shapes, bound: Vec::new() }
            .of(&self.tree)
            .map_err(|why| format!("in `{}`, {why}", self.source))
    }

    pub(crate) fn check_as_a_condition(&self, shapes: &Scope) -> Result<(), String> {
        fit(&self.shape(shapes)?, &of_type("boolean"))
            .map_err(|why| format!("`{}` is no condition: {why}", self.source))
    }
}

struct Inference<'a> {
    shapes: &'a Scope,
    /// The variables of the macros around.
    bound: Vec<(&'a str, Value)>,
}

impl<'a> Inference<'a> {
    fn of(&mut self, tree: &'a IdedExpr) -> Result<Value, String> {
        Ok(match &tree.expr {
            Expr::Ident(name) => {
                let bound = self.bound.iter().rfind(|(bound, _)| bound == name).map(|(_, shape)| shape);
                let of_a_type = || TYPE_NAMES.contains(&name.as_str()).then(|| json!({}));
                let found = bound.or(self.shapes.get(name)).cloned().or_else(of_a_type);
                found.ok_or_else(|| unknown("name", name, self.shapes))?
            }
            Expr::Select(select) => {
                let found = field(&self.of(&select.operand)?, &select.field)?;
                if select.test { of_type("boolean") } else { found }
            }
            Expr::Literal(LiteralValue::Boolean(_)) => of_type("boolean"),
            Expr::Literal(LiteralValue::Double(_)) => of_type("number"),
            Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_)) => of_type("integer"),
            Expr::Literal(LiteralValue::String(text)) => json!({"type": "string", "enum": [text.inner()]}),
            Expr::Call(call) => self.of_call(call)?,
            Expr::List(list) => list
                .elements
                .iter()
                .try_for_each(|item| self.of(item).map(drop))
                .map(|()| of_type("array"))?,
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.of(&entry.key).and(self.of(&entry.value))?;
                    }
                }
                of_type("object")
            }
            Expr::Comprehension(each) => {
                let (item, sum) = (self.of(&each.iter_range)?["items"].clone(), self.of(&each.accu_init)?);
                self.bound.extend([(each.iter_var.as_str(), item), (each.accu_var.as_str(), sum)]);
                let result = self.of(&each.loop_step).and(self.of(&each.result));
                self.bound.truncate(self.bound.len() - 2);
                result?
            }
            Expr::Struct(_) => return Err("write an object as {'name': value}".to_owned()),
            Expr::Literal(_) | Expr::Unspecified => json!({}),
        })
    }

    fn of_call(&mut self, call: &'a CallExpr) -> Result<Value, String> {
        let mut operands = call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .map(|operand| self.of(operand))
            .collect::<Result<Vec<_>, _>>()?;
        let (name, boolean) = (call.func_name.as_str(), of_type("boolean"));
        let go_together = |one: &Value, other: &Value| {
            fit(&loose(one), &loose(other)).map_err(|why| format!("the two sides do not go together: {why}"))
        };
        Ok(match (name, &mut operands[..]) {
            (op::EQUALS | op::NOT_EQUALS, [left, right]) => go_together(left, right).map(|()| boolean)?,
            (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, [left, right]) => {
                go_together(&json!({"type": left["type"]}), right).map(|()| boolean)?
            }
            (op::LOGICAL_AND | op::LOGICAL_OR | op::LOGICAL_NOT, sides) => {
                sides.iter().try_for_each(|side| fit(side, &boolean)).map(|()| boolean)?
            }
            (op::ADD | op::SUBSTRACT | op::MULTIPLY | op::DIVIDE | op::MODULO, [left, right]) => {
                go_together(&json!({"type": left["type"]}), right)?;
                json!({"type": if left["type"] == "integer" { &right["type"] } else { &left["type"] }})
            }
            (op::INDEX, [list, _]) => {
                list.get("items").filter(|items| items.is_object()).cloned().unwrap_or(json!({}))
            }
            (op::CONDITIONAL, [condition, one, other]) => {
                fit(condition, &boolean)?;
                let mut either = [types(one), types(other)].concat();
                either.dedup();
                if types(one).is_empty() || types(other).is_empty() {
                    json!({})
                } else {
                    json!({"type": either})
                }
            }
            ("contains" | "startsWith" | "endsWith" | "matches", texts) => {
                let fits = texts.iter().try_for_each(|text| fit(text, &of_type("string")));
                fits.map(|()| boolean).map_err(|why| format!("`{name}` is for texts, and {why}"))?
            }
            (op::IN, _) => boolean,
            ("size" | "int", _) => of_type("integer"),
            ("double", _) => of_type("number"),
            ("string", _) => of_type("string"),
            _ if name.contains(['_', '@']) && !name.starts_with(char::is_alphabetic)
                || LANGUAGE.function(name).is_some() =>
            {
                json!({})
            }
            _ => return Err(format!("there is no function `{name}`")),
        })
    }
}

/// Without what does not matter to a comparison.
fn loose(schema: &Value) -> Value {
    let types: Vec<_> =
        types(schema).into_iter().map(|name| if name == "integer" { "number" } else { name }).collect();
    json!({"type": types, "enum": schema["enum"]})
}
