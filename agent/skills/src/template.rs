//! A JSON value whose texts may hold `${an expression}` and `${secret:NAME}`. `$${` is a plain `${`.

use serde_json::{Value, json};
use user_files::{Mistake, child_pointer};

use crate::Scope;
use crate::expression::Expression;
use crate::type_check::of_type;

pub(crate) const SECRET_OPENING: &str = "${secret:";

#[derive(Debug)]
pub struct Template(Node);

#[derive(Debug)]
enum Node {
    Literal(Value),
    /// One that is a lone expression keeps that expression's type.
    Text(Vec<Piece>),
    List(Vec<Template>),
    Object(Vec<(String, Template)>),
}

#[derive(Debug)]
enum Piece {
    Plain(String),
    Secret(String),
    Computed(Box<Expression>),
}

pub(crate) fn placeholder(name: &str) -> String {
    format!("{SECRET_OPENING}{name}}}")
}

fn map_texts(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_texts(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| map_texts(field, change)),
        _ => {}
    }
}

/// `value` as the source of a template in which only secrets are filled in.
pub fn without_expressions(mut value: Value) -> Value {
    map_texts(&mut value, &|text| text.replace("${", "$${").replace("$${secret:", SECRET_OPENING));
    value
}

fn pieces_of(text: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.push(Piece::Plain(format!("{before}${{")));
            rest = after;
            continue;
        }
        pieces.extend((!before.is_empty()).then(|| Piece::Plain(before.to_owned())));
        // An expression may hold braces of its own, so it ends at the first after which it is whole.
        let mut ends = after
            .match_indices('}')
            .take(20)
            .map(|(end, _)| piece_of(&after[..end]).map(|piece| (piece, end)));
        let first = ends.next().ok_or("a `${` is never closed; write `$${` for those very characters")?;
        let (piece, end) = first.or_else(|why| ends.find_map(Result::ok).ok_or(why))?;
        pieces.push(piece);
        rest = &after[end + 1..];
    }
    pieces.extend((!rest.is_empty()).then(|| Piece::Plain(rest.to_owned())));
    Ok(pieces)
}

fn piece_of(source: &str) -> Result<Piece, String> {
    match source.strip_prefix("secret:") {
        Some(name)
            if !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') =>
        {
            Ok(Piece::Secret(name.to_owned()))
        }
        Some(_) => Err("a secret's name has only letters, digits and _".to_owned()),
        None => Expression::parse(source).map(|expression| Piece::Computed(Box::new(expression))),
    }
}

impl Template {
    /// `at` is where `value` stands in its file.
    pub fn parse(value: &Value, at: &str) -> Result<Self, Mistake> {
        Ok(Self(match value {
            Value::String(text) if text.contains("${") => {
                Node::Text(pieces_of(text).map_err(|why| Mistake::new(at, why))?)
            }
            Value::Array(items) => Node::List(
                items
                    .iter()
                    .zip(0..)
                    .map(|(item, position)| Self::parse(item, &child_pointer(at, position)))
                    .collect::<Result<_, _>>()?,
            ),
            Value::Object(fields) => {
                let field = |(name, field): (&String, _)| {
                    Ok((name.clone(), Self::parse(field, &child_pointer(at, name))?))
                };
                Node::Object(fields.iter().map(field).collect::<Result<_, _>>()?)
            }
            _ => Node::Literal(value.clone()),
        }))
    }

    pub(crate) fn fields(&self) -> &[(String, Self)] {
        if let Node::Object(fields) = &self.0 { fields } else { &[] }
    }

    fn pieces(&self) -> Vec<&Piece> {
        match &self.0 {
            Node::Literal(_) => Vec::new(),
            Node::Text(pieces) => pieces.iter().collect(),
            Node::List(items) => items.iter().flat_map(Self::pieces).collect(),
            Node::Object(fields) => fields.iter().flat_map(|(_, field)| field.pieces()).collect(),
        }
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.pieces().into_iter().filter_map(|piece| {
            if let Piece::Computed(expression) = piece { Some(&**expression) } else { None }
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.expressions().flat_map(|expression| &expression.variables).map(String::as_str)
    }

    pub(crate) fn lacks_an_output(&self, values: &Scope) -> bool {
        self.expressions().any(|expression| expression.lacks_an_output(values))
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.pieces()
            .into_iter()
            .filter_map(|piece| if let Piece::Secret(name) = piece { Some(name.as_str()) } else { None })
    }

    /// With its secrets left as they are written.
    pub fn fill(&self, values: &Scope) -> Result<Value, String> {
        self.fill_with(values, &|name| Ok(placeholder(name)))
    }

    /// Likewise, for a place that takes only text.
    pub fn fill_as_text(&self, values: &Scope) -> Result<String, String> {
        self.fill(values).map(as_text)
    }

    /// Only the author's own `${secret:NAME}` is looked up, never one that a value holds.
    pub(crate) fn fill_with(
        &self,
        values: &Scope,
        secret: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<Value, String> {
        let spell = |piece: &Piece| match piece {
            Piece::Plain(text) => Ok(text.clone()),
            Piece::Secret(name) => secret(name),
            Piece::Computed(expression) => expression.value(values).map(as_text),
        };
        match &self.0 {
            Node::Literal(value) => Ok(value.clone()),
            Node::Text(pieces) => match &pieces[..] {
                [Piece::Computed(expression)] => expression.value(values),
                _ => pieces.iter().map(spell).collect::<Result<String, _>>().map(Value::from),
            },
            Node::List(items) => items.iter().map(|item| item.fill_with(values, secret)).collect(),
            Node::Object(fields) => {
                let filled =
                    fields.iter().map(|(name, field)| Ok((name.clone(), field.fill_with(values, secret)?)));
                filled.collect::<Result<Scope, String>>().map(Value::from)
            }
        }
    }

    /// The mistakes of its expressions, among values of these `shapes`.
    pub fn check(&self, shapes: &Scope, at: &str) -> Vec<Mistake> {
        let mut holes = Vec::new();
        self.outline(shapes, &Value::Null, at, &mut holes);
        holes.into_iter().filter_map(|(at, fit)| Some(Mistake::new(at, fit.err()?))).collect()
    }

    /// What is known of it already. `holes` gets each place that is filled in later, and whether that will fit `wanted`.
    pub(crate) fn outline(
        &self,
        shapes: &Scope,
        wanted: &Value,
        at: &str,
        holes: &mut Vec<(String, Result<(), String>)>,
    ) -> Value {
        match &self.0 {
            Node::Literal(value) => value.clone(),
            Node::Text(pieces) => {
                let shape_of = |piece: &Piece| {
                    if let Piece::Computed(expression) = piece {
                        expression.shape(shapes)
                    } else {
                        Ok(of_type("string"))
                    }
                };
                let shape = match &pieces[..] {
                    [lone] => shape_of(lone),
                    _ => pieces
                        .iter()
                        .try_for_each(|piece| shape_of(piece).map(drop))
                        .map(|()| of_type("string")),
                };
                holes.push((at.to_owned(), shape.and_then(|shape| crate::type_check::fit(&shape, wanted))));
                Value::Null
            }
            Node::List(items) => items
                .iter()
                .zip(0..)
                .map(|(item, position)| {
                    item.outline(shapes, &wanted["items"], &child_pointer(at, position), holes)
                })
                .collect(),
            Node::Object(fields) => {
                let field = |(name, field): &(String, Self)| {
                    (
                        name.clone(),
                        field.outline(shapes, &wanted["properties"][name], &child_pointer(at, name), holes),
                    )
                };
                json!(fields.iter().map(field).collect::<Scope>())
            }
        }
    }
}

fn as_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_expression_keeps_its_type_and_only_the_authors_secrets_are_filled_in() {
        let values = json!({"x": {"n": 2, "sly": "${secret:PW}"}});
        let filled = |source: Value| {
            let template = Template::parse(&source, "").unwrap();
            template.fill_with(values.as_object().unwrap(), &|_| Ok("hunter2".to_owned())).unwrap()
        };
        assert_eq!(
            filled(json!(["${x.n}", "${x.n} of ${ {'a': '}'}.a }", "${secret:PW} ${x.sly}", "$${x.n} $5"])),
            json!([2, "2 of }", "hunter2 ${secret:PW}", "${x.n} $5"])
        );
        assert_eq!(
            filled(without_expressions(json!("${x.n} $${a} ${ ${secret:PW}"))),
            "${x.n} $${a} ${ hunter2"
        );
    }
}
